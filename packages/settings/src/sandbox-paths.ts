import { join, relative, resolve } from "node:path";
import {
  BORROWED_DIR,
  EGRESS_DIR,
  HOME_DIR,
  LENT_DIR,
  PosternError,
  quote,
  REPOSITORY_DIR,
  RUNTIME_DIR,
  WORK_DIR,
} from "@postern/protocol";
import { isWithin } from "@postern/system";
import { overlap } from "./places.ts";

/** Nothing else is mounted on, in or above these. */
const RESERVED = [WORK_DIR, HOME_DIR, EGRESS_DIR, RUNTIME_DIR, BORROWED_DIR, REPOSITORY_DIR, "/proc", "/sys", "/dev"];
/** A work tree may lie in these, but would break the image if it lay over them. */
const SYSTEM = "/bin /sbin /lib /lib64 /etc/ssh /usr/bin /usr/lib /usr/local/bin /usr/share/zoneinfo /var/tmp";

/** Where a sandbox has its work tree, beside `/work`. There is no `workspace` for one that has no lasting place on the host. */
export function resolveWorkPath(setting: string | undefined, workspace: string | null | undefined): string {
  const path = resolve((setting === "host" ? workspace : setting) ?? WORK_DIR);
  if (path === WORK_DIR) return path;
  const taken =
    RESERVED.find((place) => overlap(place, path)) ??
    [LENT_DIR, ...SYSTEM.split(" ")].find((place) => isWithin(path, place));
  if (!taken) return path;
  const wayOut = setting === "host" ? "move the work tree, or use /workspace" : "choose another, such as /workspace";
  throw new PosternError("invalid_config", `workPath ${quote(path)} overlaps a sandbox's own ${taken}: ${wayOut}`);
}

/** A checked target's path from the top of the work tree, if it lies there. */
export const pathInTree = (target: string): string | undefined =>
  isWithin(WORK_DIR, target) ? relative(WORK_DIR, target) : undefined;

/** A mount's target in its plain form. One beneath the work tree is spelled from `/work`. */
export function checkTarget(given: string, workPath: string, refuse: (fault: string) => Error): string {
  const target = resolve(given);
  const top = [WORK_DIR, workPath].find((path) => path !== target && isWithin(path, target));
  if (top) {
    const path = relative(top, target);
    if (path.toLowerCase().split("/").includes(".git")) throw refuse("has a target in a git folder: choose another");
    return join(WORK_DIR, path);
  }
  if (target !== HOME_DIR && isWithin(HOME_DIR, target)) return target;
  const reserved = [...RESERVED, workPath].find((path) => overlap(path, target));
  if (reserved) throw refuse(`has a target that overlaps ${reserved}: choose another`);
  return target;
}
