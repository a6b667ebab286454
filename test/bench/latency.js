import { readdirSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { rootCertificates } from "node:tls";
import { spawn } from "@lydell/node-pty";
import Docker from "dockerode";
import { execa } from "execa";
import { docker, NODE_IMAGE } from "../rig/engines.js";
import { onCrun } from "../rig/platforms/native-crun.js";
import * as noEvents from "../rig/platforms/no-events.js";
import { scratch, until } from "../rig/scratch.js";
import { cloned, interleave, POSTERN, SHARED, served, succeeds, whole } from "./measure.js";
import { timesAsFast, within } from "./rows.js";

const DOCKER_RUN = ["docker", "run", "--rm", "--network", "none"];
const NATIVE = ["--runner", "native"];
const PEER = "docker run";
const SRT = "@anthropic-ai/sandbox-runtime@0.0.84";

export async function fresh(cleanup) {
  const [warm, cold] = [await served(cleanup), await served(cleanup, ["--warm", "0"])];
  const authorities = join(scratch(cleanup), "bundle.pem");
  writeFileSync(authorities, rootCertificates.join("\n"));
  const times = await interleave(
    {
      peer: () => whole([...DOCKER_RUN, NODE_IMAGE, "true"]),
      warmSdk: () => succeeds(warm.postern.run(["true"])),
      coldSdk: () => succeeds(cold.postern.run(["true"])),
      warmCli: () => whole([...warm.launch, "true"]),
      withAuthorities: () => whole([...warm.launch, "true"], { env: { NODE_EXTRA_CA_CERTS: authorities } }),
      coldCli: () => whole([...cold.launch, "true"]),
    },
    { rounds: 15, pauseMs: 450 },
  );
  return [
    timesAsFast("fresh sandbox, warm, SDK", times.warmSdk, PEER, times.peer, 35),
    timesAsFast("fresh sandbox, warm, postern launch", times.warmCli, PEER, times.peer, 5),
    timesAsFast("the same, with NODE_EXTRA_CA_CERTS", times.withAuthorities, PEER, times.peer, 4),
    timesAsFast("fresh sandbox, cold, SDK", times.coldSdk, PEER, times.peer, 2),
    timesAsFast("fresh sandbox, cold, postern launch", times.coldCli, PEER, times.peer),
  ];
}

const BATCH = 48;

async function fourAtATime(work) {
  const worker = async () => {
    for (let done = 0; done < BATCH / 4; done++) await work();
  };
  await Promise.all([worker(), worker(), worker(), worker()]);
}

/** The clock runs until the used sandboxes are removed and the two spares replaced, so nothing is deferred. */
async function batchOn(postern, hasOnlySpares, work, least) {
  const times = await interleave(
    {
      peer: () => fourAtATime(() => whole([...DOCKER_RUN, NODE_IMAGE, "true"])),
      ours: () => fourAtATime(() => succeeds(postern.run(["true"]))).then(() => until(hasOnlySpares)),
    },
    { rounds: 1, pauseMs: 500 },
  );
  return timesAsFast(work, times.ours, PEER, times.peer, least);
}

export async function sustained(cleanup) {
  const { site, postern } = await served(cleanup);
  const filters = { label: [`postern.owner=${site.label()}`] };
  async function hasOnlySpares() {
    const left = await new Docker().listContainers({ all: true, filters });
    return left.length === 2 && left.every(({ State }) => State === "running");
  }
  return [await batchOn(postern, hasOnlySpares, `${BATCH} fresh sandboxes, 4 at a time`, 1.8)];
}

export async function run(cleanup) {
  const [tools, cwd, state] = [scratch(cleanup), await cloned(scratch(cleanup)), scratch(cleanup)];
  const sharedState = scratch(cleanup);
  await execa("npm", ["install", "--prefer-offline", "--prefix", tools, SRT]);
  const ours = (...flags) =>
    whole([...POSTERN, "run", ...flags, "--", "true"], { cwd, env: { XDG_STATE_HOME: state } });
  const times = await interleave(
    {
      peer: () => whole([process.execPath, join(tools, "node_modules/.bin/srt"), "true"], { cwd }),
      docker: () => whole([...DOCKER_RUN, NODE_IMAGE, "true"]),
      ours,
      shared: () => whole([...POSTERN, "run", "--", "true"], { cwd, env: { XDG_STATE_HOME: sharedState, ...SHARED } }),
      native: () => ours(...NATIVE),
      host: () => ours(...NATIVE, "--image", "host"),
    },
    { rounds: 15, pauseMs: 300 },
  );
  return [
    timesAsFast("postern run -- true", times.ours, "srt true", times.peer, 1.2),
    timesAsFast("postern run -- true, on a shared tree", times.shared, "srt true", times.peer),
    timesAsFast("postern run -- true, beside the engine", times.ours, PEER, times.docker, 1),
    timesAsFast("postern run -- true, native", times.native, "srt true", times.peer, 1.5),
    timesAsFast("postern run -- true, native, --image host", times.host, "srt true", times.peer, 1.5),
  ];
}

async function nativeBatch(cleanup, runtime, least, prepare) {
  const work = `${BATCH} fresh sandboxes, 4 at a time, native on ${runtime}`;
  const { site, postern } = await served(cleanup, NATIVE, prepare);
  const containers = join(site.state, runtime, "containers");
  // crun keeps a cache there too.
  const hasOnlySpares = () => readdirSync(containers).filter((name) => !name.startsWith(".")).length === 2;
  return batchOn(postern, hasOnlySpares, work, least);
}

export async function native(cleanup) {
  const cold = (...flags) => served(cleanup, [...NATIVE, "--warm", "0", ...flags]);
  const [image, host] = [await cold(), await cold("--image", "host")];
  const times = await interleave(
    {
      peer: () => whole([...DOCKER_RUN, NODE_IMAGE, "true"]),
      image: () => succeeds(image.postern.run(["true"])),
      host: () => succeeds(host.postern.run(["true"])),
    },
    { rounds: 15, pauseMs: 450 },
  );
  return [
    timesAsFast("fresh sandbox, cold, SDK, native", times.image, PEER, times.peer, 4),
    timesAsFast("fresh sandbox, cold, SDK, native, --image host", times.host, PEER, times.peer, 4),
    await nativeBatch(cleanup, "runc", 4, ({ config }) => Object.assign(config, { runtime: "runc" })),
    await nativeBatch(cleanup, "crun", 6, onCrun),
  ];
}

export async function open(cleanup) {
  const box = await (await served(cleanup)).postern.open();
  const id = await docker([...DOCKER_RUN.slice(1), "--detach", NODE_IMAGE, "sleep", "600"]);
  cleanup.add(() => docker(["rm", "--force", id]));
  const times = await interleave(
    { peer: () => whole(["docker", "exec", id, "true"]), ours: () => succeeds(box.commands.run(["true"])) },
    { rounds: 100, pauseMs: 30 },
  );
  return [timesAsFast("command in an open sandbox", times.ours, "docker exec", times.peer, 15)];
}

/** Starts `cat` on a terminal, and gives a function that types a key and waits for its echo. */
async function typist(cleanup, [file, ...args]) {
  const pty = spawn(file, [...args, "sh", "-c", "echo up; exec cat"], { cols: 80, rows: 24 });
  const next = () =>
    new Promise((resolve) => {
      const listener = pty.onData((text) => {
        listener.dispose();
        resolve(text);
      });
    });
  const exited = new Promise((resolve) => pty.onExit(resolve));
  cleanup.add(() => {
    pty.write("\r\x04");
    return exited;
  });
  await until(async () => (await next()).includes("up"));
  return () => {
    pty.write("x");
    return next();
  };
}

export async function keystroke(cleanup) {
  const { launch } = await served(cleanup);
  const works = {
    peer: await typist(cleanup, [...DOCKER_RUN, "-it", NODE_IMAGE]),
    ours: await typist(cleanup, [...launch, "-t"]),
  };
  const times = await interleave(works, { rounds: 200, pauseMs: 15 });
  return [within("keystroke echo", times.ours, "docker run -it", times.peer, 3)];
}

export async function polling(cleanup) {
  if (noEvents.skip()) throw new Error(noEvents.skip());
  const [peer, ours] = [await served(cleanup), await served(cleanup, [], noEvents.prepare)];
  const echo = ({ postern }) => succeeds(postern.run(["echo", "hello"]));
  const times = await interleave({ peer: () => echo(peer), ours: () => echo(ours) }, { rounds: 15, pauseMs: 600 });
  return [within("request on a share with no events", times.ours, "with events", times.peer, 50)];
}
