import { expect, onTestFinished, test, vi } from "vitest";
import { Carrier } from "../src/files/carrier.ts";
import { listing, newFolders } from "./two-folders.js";

test.for([
  ["held with it", "true"],
  ["home already", "echo plain >w/plain"],
])("a held file is held no more once a sandbox has deleted its folder, which was %s", async ([, more]) => {
  const folders = newFolders({ kept: "kept" });
  const before = listing(folders.workspace);
  await folders.run(`mkdir -p w/deep; echo hook >w/deep/.envrc; ${more}`);
  expect(await folders.diff()).toContain("w/deep/.envrc is held");
  await folders.run("rm -r w");
  await folders.apply();
  expect(listing(folders.workspace)).toEqual(before);
});

test("a held deletion stays held when it leaves the copy empty", async () => {
  const folders = newFolders({ ".envrc": "hook" });
  await folders.run("rm .envrc");
  await folders.apply();
  expect(listing(folders.workspace)).toEqual({});
});

test("a held file that is dropped during a scan stays dropped", async () => {
  const folders = newFolders({ kept: "kept" });
  const { copy, end } = await folders.begin();
  folders.sandbox("echo hook >.envrc");
  await copy.settle("copy");
  // The scan is about to note the file's new stamp, beside the state that it read before the drop.
  const { carry } = Carrier.prototype;
  const spy = vi.spyOn(Carrier.prototype, "carry").mockImplementation(async function (differences) {
    if (differences.some(({ verdict }) => verdict === "hold")) {
      spy.mockRestore();
      await folders.apply({ drop: true });
    }
    return carry.call(this, differences);
  });
  onTestFinished(() => spy.mockRestore());
  folders.sandbox("touch -d 2001-01-01 .envrc");
  await end();
  expect(await folders.run("ls -A")).toBe("kept\n");
});
