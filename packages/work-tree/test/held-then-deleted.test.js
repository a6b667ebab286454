import { expect, test } from "vitest";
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
