import { existsSync } from "node:fs";
import { importBusybox, noBusybox, noDocker } from "./engines.js";
import { CLI } from "./programs.js";

export async function setup() {
  if (!existsSync(CLI)) throw new Error("the tests run the built CLI: run `make build` first");
  if (!noDocker() && !noBusybox()) await importBusybox();
}
