import { lstatSync, readlinkSync } from "node:fs";
import { isAbsolute, join, relative } from "node:path";
import { quote } from "@postern/protocol";
import type { Location } from "@postern/system";
import { errorFor } from "./errors.ts";

const MAX_LINKS = 40;

/**
 * Where a local path leads, one name at a time as the system would go. A link in the work tree is refused: a sandbox may
 * have aimed it outside, at the real `.git` or at a hidden file. The names in the work tree are kept apart, so that a
 * link which appears later is not followed either.
 */
export function locate(local: string, workspace: string): Location {
  const inside = (path: string) => `${path}/`.startsWith(`${workspace}/`);
  const steps = local.split("/");
  let place = isAbsolute(local) ? "/" : process.cwd();
  let [links, entered] = [0, inside(place)];
  for (let step = steps.shift(); step !== undefined; step = steps.shift()) {
    const next = join(place, step);
    if (!lstatSync(next, { throwIfNoEntry: false })?.isSymbolicLink()) place = next;
    else if (inside(place)) {
      const fault = "goes through a link in the work tree, which a sandbox may have made: give the real path";
      throw errorFor("path_refused", `the local path ${quote(local)} ${fault}`);
    } else if (++links > MAX_LINKS) {
      throw errorFor("path_refused", `the local path ${quote(local)} has a loop of links: give the real path`);
    } else {
      const target = readlinkSync(next);
      steps.unshift(...target.split("/"));
      if (isAbsolute(target)) place = "/";
    }
    entered ||= inside(place);
  }
  if (!inside(place)) return { root: entered ? place : local, names: [] };
  return { root: workspace, names: relative(workspace, place).split("/").filter(Boolean), hostile: true };
}
