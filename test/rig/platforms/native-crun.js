import { unless } from "../engines.js";
import { findProgram } from "../programs.js";
import * as native from "./native.js";

// crun refuses a machine with both versions of control groups. The watcher's own mount namespace has only the first.
const ONE_VERSION = 'if mountpoint -q /sys/fs/cgroup/unified; then umount /sys/fs/cgroup/unified; fi; exec "$@"';

export const { isolated, hasNode } = native;
export const skip = () => native.skip() ?? unless(findProgram("crun"), "crun is not installed");

export function onCrun(site) {
  site.processOptions = { through: ["unshare", "--mount", "--propagation=private", "sh", "-c", ONE_VERSION, "sh"] };
  site.config.runtime = "crun";
}

export function prepare(site) {
  native.prepare(site);
  onCrun(site);
}
