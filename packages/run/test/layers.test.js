import { join } from "node:path";
import { expect, test } from "vitest";
import { layerFaults } from "../../../test/rig/layers.js";

const LAYERS = [
  // The commands.
  ["prune", "named", "compose", "doctor"],
  // One run, from its plan to its end.
  ["lifecycle"],
  // Its parts.
  ["proxy", "agents", "spending", "git-auth", "ports"],
  // Its folder, its record and its socket.
  ["runs", "control"],
];

test("a run's folders import only those below them", () => {
  expect(layerFaults(join(import.meta.dirname, "../src"), LAYERS.flat())).toEqual([]);
});
