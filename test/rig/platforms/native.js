import { BUSYBOX_IMAGE, noBusybox, noDocker, unless } from "../engines.js";
import { findProgram } from "../programs.js";
import { isRoot } from "../scratch.js";

export const noNative = () => unless(isRoot && findProgram("runc"), "it needs root and runc");

export const isolated = true;
export const hasNode = false;
export const skip = () => noDocker() ?? noBusybox() ?? noNative();

/** Root, with limits, on an unpacked image. It also stands for a watcher with no pool, on which every sandbox starts cold. */
export function prepare(site) {
  Object.assign(site.config, { runner: "native", runtime: "runc", image: BUSYBOX_IMAGE, warm: 0 });
}
