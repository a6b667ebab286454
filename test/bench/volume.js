import { closeSync, createReadStream, openSync, rmSync, statSync, truncateSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { setTimeout as sleep } from "node:timers/promises";
import { measureLog } from "../journal/log-memory.js";
import { NODE_IMAGE } from "../rig/engines.js";
import * as noEvents from "../rig/platforms/no-events.js";
import { peakMegabytes } from "../rig/processes.js";
import { idlePercent, interleave, residentMegabytes, served, spread, succeeds, whole } from "./measure.js";
import { timesAsFast, timesAsLong, under } from "./rows.js";

const zeros = (megabytes) => ["dd", "if=/dev/zero", "bs=1000000", `count=${megabytes}`, "status=none"];

export async function stdout(cleanup) {
  const { site, launch } = await served(cleanup);
  const file = join(site.dir, "output");
  async function toFile(command) {
    const fd = openSync(file, "w");
    await whole([...command, ...zeros(500)], { stdout: fd });
    closeSync(fd);
    if (statSync(file).size !== 500e6) throw new Error("the output was not whole");
    rmSync(file);
  }
  const peer = ["docker", "run", "--rm", "--network", "none", "--log-driver", "none", NODE_IMAGE];
  const times = await interleave({ peer: () => toFile(peer), ours: () => toFile(launch) }, { rounds: 3, pauseMs: 600 });
  return [
    timesAsFast("500 MB of stdout to a file", times.ours, "docker run --log-driver none", times.peer, 1.5),
    under("the watcher's peak memory meanwhile", peakMegabytes(site.watcher.pid), " MB", 200),
  ];
}

export async function memory(cleanup) {
  const line = (words) => words.map((word) => `'${word}'`).join(" ");
  const pipeline = (script) => whole(["bash", "-o", "pipefail", "-c", script]);
  const works = {
    "a run prints 1 GB": ({ launch }) => whole([...launch, ...zeros(1000)]),
    "a run is fed 1 GB": ({ launch }) =>
      pipeline(`${line(zeros(1000))} | ${line(launch)} sh -c 'sleep 3; cat >/dev/null'`),
    "1 GB is read 15 s late": ({ launch }) => pipeline(`${line([...launch, ...zeros(1000)])} | { sleep 15; cat; }`),
    async "a 200 MB file goes in and out"({ site, postern }) {
      const file = join(site.dir, "large");
      writeFileSync(file, "");
      truncateSync(file, 200e6);
      const box = await postern.open();
      await box.files.write("large", createReadStream(file));
      let bytes = 0;
      for await (const { length } of box.files.readStream("large")) bytes += length;
      if (bytes !== 200e6) throw new Error("the file was not whole");
    },
  };
  const rows = [];
  for (const [name, work] of Object.entries(works)) {
    const service = await served(cleanup);
    await work(service);
    rows.push(under(`watcher's peak while ${name}`, peakMegabytes(service.site.watcher.pid), " MB", 250));
  }
  return rows;
}

export async function history(cleanup) {
  const [young, old] = [await served(cleanup), await served(cleanup)];
  const [youngBox, oldBox] = [await young.postern.open(), await old.postern.open()];
  const resident = [];
  for (const requests of [5000, 5000]) {
    for (let done = 0; done < requests; done++) await succeeds(oldBox.commands.run(["true"]));
    resident.push(residentMegabytes(old.site.watcher.pid));
  }
  // Both watchers' code should be equally warm.
  for (let done = 0; done < 200; done++) await youngBox.commands.run(["true"]);
  const works = {
    peer: () => succeeds(youngBox.commands.run(["true"])),
    ours: () => succeeds(oldBox.commands.run(["true"])),
  };
  const times = await interleave(works, { rounds: 200, pauseMs: 5 });
  return [
    timesAsLong("request after 10,000 earlier ones", times.ours, "after 200", times.peer, 1.3),
    under("watcher's memory after 10,000, beside that after 5,000", resident[1] / resident[0], "×", 1.15),
  ];
}

export async function idle(cleanup) {
  const watchers = { "idle watcher": await served(cleanup) };
  if (!noEvents.skip()) watchers["idle watcher, share with no events"] = await served(cleanup, [], noEvents.prepare);
  for (const { postern } of Object.values(watchers)) await postern.run(["true"]);
  await sleep(30_000);
  // V8 shrinks its heap once, at no set time, which spoils one span. Each is long enough for every recurring check.
  const spans = [];
  for (let span = 0; span < 3; span++)
    spans.push(await Promise.all(Object.values(watchers).map(({ site }) => idlePercent(site.watcher.pid, 30_000))));
  return Object.keys(watchers).map((name, index) =>
    under(name, spread(spans.map((percents) => percents[index])).median, "% of a core", 1),
  );
}

export async function log() {
  const { text, json } = await measureLog();
  return [under("postern log's peak on a 1 GB journal", Math.max(text.peakMegabytes, json.peakMegabytes), " MB", 150)];
}
