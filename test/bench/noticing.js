import { renameSync, watch, writeFileSync } from "node:fs";
import { basename, join } from "node:path";
import chokidar from "chokidar";
import { scratch } from "../rig/scratch.js";
import { interleave } from "./measure.js";
import { timesAsFast } from "./rows.js";

const OLD_REQUESTS = 10_000;

const WATCHERS = {
  ours: (folder, saw) => watch(folder, (_, name) => saw(name)),
  // At its best: nothing but new requests is left for it to look at.
  async peer(folder, saw) {
    const ignored = (path) => path !== folder && !/new-\d+\.json$/.test(path);
    const watcher = chokidar.watch(folder, { ignored, depth: 0, followSymlinks: false, ignoreInitial: true });
    await new Promise((resolve) => watcher.on("add", (path) => saw(basename(path))).on("ready", resolve));
    return watcher;
  },
};

/** The time from a rename to its event, among the files of earlier requests. */
export async function noticing(cleanup) {
  const works = {};
  for (const [side, start] of Object.entries(WATCHERS)) {
    const folder = scratch(cleanup);
    for (let n = 0; n < OLD_REQUESTS; n++) writeFileSync(join(folder, `req-${n}.exit`), "");
    const awaited = new Map();
    const watcher = await start(folder, (name) => awaited.get(name)?.());
    cleanup.add(() => watcher.close());
    works[side] = () =>
      new Promise((resolve) => {
        const name = `new-${awaited.size}.json`;
        awaited.set(name, resolve);
        writeFileSync(join(folder, "draft"), "{}");
        renameSync(join(folder, "draft"), join(folder, name));
      });
  }
  const times = await interleave(works, { rounds: 30, pauseMs: 100 });
  return [timesAsFast("fs.watch notices a file among 10,000", times.ours, "chokidar", times.peer)];
}
