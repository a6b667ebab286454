// A large download through the relay and the proxy, beside the same download made directly.
// Alone: docker/with-engine.sh node test/bench/egress.js
import { readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { fileURLToPath } from "node:url";
import { docker, NODE_IMAGE } from "../rig/engines.js";
import { peakMegabytes } from "../rig/processes.js";
import { Cleanup, scratch } from "../rig/scratch.js";
import { Project } from "../run/project.js";
import { serveOnEngine } from "../run/servers.js";

const SERVER = `
  import http from "node:http";
  import { Readable } from "node:stream";
  const megabyte = Buffer.alloc(1e6, "x");
  const server = http.createServer(({ url }, reply) => {
    const count = Number(url.slice(1));
    Readable.from(Array(count).fill(megabyte)).pipe(reply.setHeader("content-length", count * 1e6));
  });
  server.listen(0, process.argv[2], () => console.log(JSON.stringify({ port: server.address().port })));`;

const median = (values) => values.toSorted((one, other) => one - other)[values.length >> 1];

/**
 * Gives the median milliseconds, by curl's own clock, of a direct download, one in a CONNECT tunnel (as HTTPS goes) and
 * one as plain HTTP; and the proxy's peak memory over all of them. The engine must be on this machine.
 */
export async function measureEgress({ megabytes = 500, rounds = 3 } = {}) {
  const cleanup = new Cleanup();
  try {
    const folder = scratch(cleanup);
    writeFileSync(join(folder, "server.js"), SERVER);
    const { at, url } = await serveOnEngine(cleanup, join(folder, "server.js"), folder);
    const curl = (flags) =>
      `curl -fsS -o /dev/null -w '%{size_download} %{time_total}\\n' ${flags} ${url}/${megabytes}`;
    const milliseconds = (line) => {
      const [bytes, seconds] = line.split(" ").map(Number);
      if (bytes !== megabytes * 1e6) throw new Error(`a download was not whole: ${line}`);
      return seconds * 1000;
    };

    const times = { directMs: [], tunnelMs: [], httpMs: [] };
    let proxyPeakMegabytes = 0;
    for (let round = 0; round < rounds; round++) {
      const direct = ["run", "--rm", "--network", "host", NODE_IMAGE, "sh", "-c", curl("--noproxy '*'")];
      times.directMs.push(milliseconds(await docker(direct)));

      const project = new Project(cleanup);
      const running = project.sh(`${curl("--proxytunnel")}; ${curl("")}; echo over; cat`, ["--allow", at], {
        stdin: "pipe",
      });
      await running.printed("over");
      const egress = (await project.containers()).find(({ HostConfig }) => HostConfig.NetworkMode === "host");
      const init = egress.State.Pid;
      const proxy = Number(readFileSync(`/proc/${init}/task/${init}/children`, "utf8"));
      proxyPeakMegabytes = Math.max(proxyPeakMegabytes, peakMegabytes(proxy));
      running.stdin.end();
      const [tunnel, plain] = (await running).stdout.split("\n", 2).map(milliseconds);
      times.tunnelMs.push(tunnel);
      times.httpMs.push(plain);
    }
    const medians = Object.fromEntries(Object.entries(times).map(([name, values]) => [name, median(values)]));
    return { megabytes, ...medians, proxyPeakMegabytes };
  } finally {
    await cleanup.run();
  }
}

if (process.argv[1] === fileURLToPath(import.meta.url)) console.log(await measureEgress());
