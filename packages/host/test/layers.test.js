import { join } from "node:path";
import { expect, test } from "vitest";
import { layerFaults } from "../../../test/rig/layers.js";

const LAYERS = [
  ["log"],
  ["session"],
  ["requests"],
  ["claims"],
  ["console", "journal"],
  ["sandboxes"],
  ["runners"],
  ["images", "engine", "runtime"],
  ["link"],
  ["work-tree"],
  ["policy"],
  ["record"],
];

test("the host's folders import only those below them", () => {
  expect(layerFaults(join(import.meta.dirname, "../src"), LAYERS.flat())).toEqual([]);
});
