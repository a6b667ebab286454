import { join } from "node:path";
import { noNative } from "./native.js";
import { asOrdinaryUser } from "./non-root.js";

export const isolated = true;
export const hasNode = true;
export const skip = noNative;

/** An ordinary user with no engine and no control groups, on this machine's programs. */
export function prepare(site) {
  asOrdinaryUser(site);
  site.env.DOCKER_HOST = `unix://${join(site.dir, "no-engine.sock")}`;
  site.flags.push(...["memoryBytes", "cpus", "processes"].flatMap((name) => ["--limit", `${name}=0`]));
  Object.assign(site.config, { runner: "native", runtime: "runc" });
}
