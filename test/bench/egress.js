import { writeFileSync } from "node:fs";
import { join } from "node:path";
import { docker, NODE_IMAGE } from "../rig/engines.js";
import { peakMegabytes } from "../rig/processes.js";
import { Project } from "../run/project.js";
import { furnishedSite, SERVER_ADDRESS, serveHere, serveOnEngine } from "../run/servers.js";
import { spread } from "./measure.js";
import { timesAsFast, under } from "./rows.js";

const SERVER = `
  import { readFileSync } from "node:fs";
  import http from "node:http";
  import https from "node:https";
  import { Readable } from "node:stream";
  const megabyte = Buffer.alloc(1e6, "x");
  const serve = ({ url }, reply) => {
    const count = Number(url.slice(1));
    Readable.from(Array(count).fill(megabyte)).pipe(reply.setHeader("content-length", count * 1e6));
  };
  const listen = (server) => new Promise((done) => server.listen(0, process.argv[2], () => done(server.address().port)));
  const keys = { key: readFileSync(process.argv[3] + "/key.pem"), cert: readFileSync(process.argv[3] + "/cert.pem") };
  const [port, securePort] = [await listen(http.createServer(serve)), await listen(https.createServer(keys, serve))];
  console.log(JSON.stringify({ port, securePort }));`;

const MEGABYTES = 500;
const ROUNDS = 3;

/** By curl's own clock. */
function milliseconds(line) {
  const [bytes, seconds] = line.split(" ").map(Number);
  if (bytes !== MEGABYTES * 1e6) throw new Error(`a download was not whole: ${line}`);
  return seconds * 1000;
}

/** A large download through the relay and the proxy, beside the same made directly. The engine must be on this machine. */
export async function egress(cleanup) {
  const folder = await furnishedSite(cleanup);
  const server = join(folder, "server.mjs");
  writeFileSync(server, SERVER);
  // The engine may have a network of its own, and a run's proxy is on this machine's.
  const [onEngine, here] = await Promise.all([serveOnEngine, serveHere].map((serve) => serve(cleanup, server, folder)));
  const secureAt = ({ securePort }) => `${SERVER_ADDRESS}:${securePort}`;
  const script = (site) =>
    [site.url, `https://${secureAt(site)}`]
      .map((url) => `curl -fsS --insecure -o /dev/null -w '%{size_download} %{time_total}\\n' ${url}/${MEGABYTES}`)
      .join("; ");
  const [direct, proxied] = [[], []];
  let peak = 0;
  for (let round = 0; round < ROUNDS; round++) {
    direct.push(await docker(["run", "--rm", "--network", "host", NODE_IMAGE, "sh", "-c", script(onEngine)]));
    const project = new Project(cleanup);
    const running = project.sh(`${script(here)}; echo over; cat`, ["--allow", here.at, "--allow", secureAt(here)], {
      stdin: "pipe",
    });
    await running.printed("over");
    peak = Math.max(peak, peakMegabytes(running.pid));
    running.stdin.end();
    proxied.push((await running).stdout);
  }
  const times = (outputs, line) => spread(outputs.map((output) => milliseconds(output.split("\n")[line])));
  const row = (name, line) =>
    timesAsFast(`500 MB through the proxy, ${name}`, times(proxied, line), "direct", times(direct, line), 0.3);
  return [row("HTTP", 0), row("HTTPS", 1), under("the run's peak memory meanwhile", peak, " MB", 150)];
}
