import { expect, test, vi } from "vitest";
import { scratch } from "../../../test/rig/scratch.js";
import { testCleanup } from "../../../test/rig/suites.js";
import { Folder, readHostFile } from "../src/mailbox/folder.ts";

/** A mailbox whose `host.json` gets a new beat just before, or just after, each of the next `times` opens. */
function beating(when, times) {
  const folder = new Folder(scratch(testCleanup()));
  testCleanup().add(() => folder.close());
  let beat = 0;
  const publish = () => folder.publish("host.json", JSON.stringify({ session: "s", instance: "i", beat: beat++ }));
  const open = folder.open.bind(folder);
  vi.spyOn(folder, "open").mockImplementation((name) => {
    if (when === "before" && beat <= times) publish();
    const fd = open(name);
    if (when === "after" && beat <= times) publish();
    return fd;
  });
  publish();
  return folder;
}

test.for(["before", "after"])("a host.json that is replaced just %s it is opened is not taken for missing", (when) => {
  expect(readHostFile(beating(when, 2))).toMatchObject({ beat: 2 });
});

test("a file that is replaced at every try does not hold its reader", () => {
  expect(readHostFile(beating("after", Number.POSITIVE_INFINITY))).toBeUndefined();
});
