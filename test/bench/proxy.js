import { chmodSync, cpSync, mkdirSync, writeFileSync } from "node:fs";
import { createServer } from "node:http";
import { join } from "node:path";
import { lockedPackages, REGISTRY_SERVER } from "../compose/slow/locked-packages.js";
import { docker, NODE_IMAGE } from "../rig/engines.js";
import { postern } from "../rig/programs.js";
import { scratch, until } from "../rig/scratch.js";
import { KEY, Project } from "../run/project.js";
import { furnishedSite, SERVER_ADDRESS, serveHere, serveOnEngine } from "../run/servers.js";
import { Holdings, leftOver } from "./holdings.js";
import { cloned, served, spread } from "./measure.js";
import { timesAsLong, under } from "./rows.js";

const INSTALLS = 2;
const quicker = (times) => ({ median: Math.min(...times) });

/** `npm ci` of this repository into an empty cache, timed from inside. `route` says how a registry is reached. */
async function installTimes(cleanup, route, address = SERVER_ADDRESS) {
  const packages = await lockedPackages(await furnishedSite(cleanup, ",DNS:localhost"));
  // The engine may have a network of its own, and a run's proxy is on this machine's.
  const [onEngine, here] = await Promise.all([
    serveOnEngine(cleanup, REGISTRY_SERVER, packages),
    serveHere(cleanup, REGISTRY_SERVER, packages, address),
  ]);
  const certificate = join(packages, "cert.pem");
  const script = (server) => `unset no_proxy NO_PROXY; cat /proc/uptime
    npm ci --ignore-scripts --no-audit --no-fund --no-update-notifier --registry ${route(server).url} >/dev/null
    cat /proc/uptime`;
  const between = (lines) =>
    lines
      .trim()
      .split("\n")
      .map(parseFloat)
      .reduce((began, ended) => (ended - began) * 1000);
  const times = { peer: [], ours: [] };
  for (let round = 0; round < INSTALLS; round++) {
    const [work, project] = [await cloned(scratch(cleanup)), new Project(cleanup)];
    await cloned(project.work);
    const mount = ["--volume", `${work}:/work`, "--workdir", "/work", "--user", `${process.getuid()}`];
    const trust = ["--volume", `${certificate}:/cert.pem:ro`, "--env", "NODE_EXTRA_CA_CERTS=/cert.pem"];
    const home = ["--volume", `${scratch(cleanup)}:/home/user`, "--env", "HOME=/home/user"];
    const outside = ["run", "--rm", "--network", "host", ...mount, ...home, ...trust, NODE_IMAGE];
    times.peer.push(between(await docker([...outside, "sh", "-ec", script(onEngine)])));
    const inside = [...route(here, certificate).flags, "--", "sh", "-ec", script(here)];
    times.ours.push(between((await project.run(inside, { reject: true, env: { TOKEN: KEY } })).stdout));
  }
  return [quicker(times.ours), "no sandbox", quicker(times.peer)];
}

export async function install(cleanup) {
  const plain = ({ url, at }) => ({ url, flags: ["--allow", at] });
  return [timesAsLong("npm ci of this repository", ...(await installTimes(cleanup, plain)), 1.1)];
}

/** A secret is the dearest reason to open TLS, since every reply is searched for it. */
export async function installOverTls(cleanup) {
  // Behind any proxy, npm checks an address's certificate against the name localhost, so the registry needs a name.
  const opened = ({ at, securePort }, certificate) => ({
    url: `https://${at.startsWith(SERVER_ADDRESS) ? SERVER_ADDRESS : "localhost"}:${securePort}`,
    flags: ["--ca", certificate, "--allow", `127.0.0.1:${securePort}`, "--secret", `TOKEN@localhost:${securePort}`],
  });
  return [timesAsLong("npm ci through opened TLS", ...(await installTimes(cleanup, opened, "127.0.0.1")), 1.15)];
}

export async function connections(cleanup) {
  // Each reply begins and never ends, so all are open together.
  const server = createServer((_, reply) => reply.write("begun"));
  await new Promise((resolve) => server.listen({ host: SERVER_ADDRESS, port: 0, backlog: 2048 }, resolve));
  cleanup.add(() => server.close().closeAllConnections());
  const address = `${SERVER_ADDRESS}:${server.address().port}`;

  const [folder, holdings] = [scratch(cleanup), new Holdings(cleanup)];
  const [config, socket] = [join(folder, "config.json"), join(folder, "egress/egress.sock")];
  mkdirSync(join(folder, "egress"));
  chmodSync(join(folder, "egress"), 0o777);
  writeFileSync(config, JSON.stringify({ proxy: { allow: [address], limits: { connections: 1000 } } }));
  const proxy = postern(["egress", "--config", config, "--socket", socket], {
    env: holdings.env,
    buffer: false,
    stdout: "ignore",
    stderr: "ignore",
  });
  cleanup.add(() => proxy.kill() && proxy);
  const { site, postern: client } = await served(cleanup, ["--egress", join(folder, "egress")]);
  cpSync(join(import.meta.dirname, "many-connections.cjs"), join(site.workspace, "many.cjs"));
  const box = await client.open();

  async function open(count) {
    const { stdout, stderr } = await box.commands.run(["node", "many.cjs", `http://${address}/`, `${count}`]);
    if (!stdout) throw new Error(`${count} connections failed: ${/Error.*/.exec(stderr)}`);
    server.closeAllConnections();
    // Those that are still closing would count towards the limit in the next try.
    await until(async () => (await holdings.now(proxy.pid)).files < 50, "the proxy to close its connections");
    return JSON.parse(stdout);
  }
  async function load(count) {
    const tries = [await open(count), await open(count), await open(count)];
    if (tries.some(({ refusal }) => refusal)) throw new Error(`one of ${count} connections was refused`);
    return { each: spread(tries.map(({ ms }) => ms / count)), after: await holdings.atRest(proxy.pid) };
  }
  const [few, many, tooMany] = [await load(100), await load(1000), await open(1010)];
  if (!tooMany.refusal?.includes("proxy.limits.connections")) throw new Error("no refusal names the limit");
  return [
    timesAsLong("each of 1,000 connections through the proxy", many.each, "of 100", few.each, 1.5),
    under("answering 1,010, the last by the limit's name", tooMany.ms, " ms"),
    ...leftOver("1,000 connections", few.after, many.after),
  ];
}
