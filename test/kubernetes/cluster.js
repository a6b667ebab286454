import { once } from "node:events";
import { readFileSync, writeFileSync } from "node:fs";
import { connect, createServer } from "node:net";
import { join } from "node:path";
import { execa } from "execa";
import { until } from "../rig/scratch.js";

export const CLUSTER = process.env.TEST_CLUSTER;
/** An address of the cluster's own network namespace, which these tests share. */
export const NODE_ADDRESS = "192.0.2.1";

/** Runs kubectl as the cluster's administrator, and gives its output. */
export const kubectl = async (args, options) =>
  (await execa("kubectl", ["--kubeconfig", join(CLUSTER, "admin.yaml"), ...args], options)).stdout;

/** Creates an object until the cleanup runs. */
export async function provide(cleanup, object) {
  const input = JSON.stringify(object);
  await kubectl(["create", "-f", "-"], { input });
  cleanup.add(() => kubectl(["delete", "--ignore-not-found", "--wait=false", "-f", "-"], { input }));
}

export const podsLabelled = async (selector) =>
  JSON.parse(await kubectl(["get", "pods", "-l", selector, "-o", "json"])).items;

export const podsOf = (site) => podsLabelled(`postern.owner=${site.label()}`);

export const noPodsLeft = (site) => until(async () => (await podsOf(site)).length === 0, "the pods to go");

/** Starts a command that prints "up" and waits, under a watcher with no spares. Gives its number and its pod. */
export async function heldRun(site, request = {}) {
  const n = site.send({ argv: ["sh", "-c", "echo up; exec sleep 600"], ...request });
  await site.printed(n, "up");
  const [pod] = (await podsOf(site)).filter(({ metadata }) => !metadata.deletionTimestamp);
  return { n, pod };
}

/** Starts a watcher that is to refuse, and gives what it said. */
export async function refusal(site, config) {
  const watcher = site.spawnWatcher([], config);
  const code = await watcher.ended;
  if (code !== 125) throw new Error(`the watcher ended with ${code}:\n${watcher.log}`);
  return watcher.log;
}

/** Gives a site an edited copy of the watcher's kubeconfig. */
export function editKubeconfig(site, edit) {
  site.env.KUBECONFIG = join(site.dir, "kubeconfig");
  writeFileSync(site.env.KUBECONFIG, edit(readFileSync(join(CLUSTER, "watcher.yaml"), "utf8")));
}

/** Serves on loopback until the cleanup runs, and gives the port. */
export async function listen(cleanup, server) {
  const sockets = new Set();
  server.on("connection", (socket) => sockets.add(socket));
  await once(server.listen(0, "127.0.0.1"), "listening");
  cleanup.add(() => {
    for (const socket of sockets) socket.destroy();
    server.close();
  });
  return server.address().port;
}

/** Puts a line that the test can break between a site's watcher and the API server. */
export async function breakableLine(site, cleanup) {
  const sockets = new Set();
  let state = "whole";
  const server = createServer((near) => {
    sockets.add(near.on("error", () => {}));
    if (state === "cut") near.destroy();
    if (state !== "whole") return;
    const far = connect(443, NODE_ADDRESS).on("error", () => near.destroy());
    sockets.add(far);
    near.on("close", () => far.destroy());
    near.pipe(far).pipe(near);
  });
  const port = await listen(cleanup, server);
  editKubeconfig(site, (text) => text.replace(NODE_ADDRESS, `127.0.0.1:${port}`));
  site.config.kubernetes.checkAddress = NODE_ADDRESS;
  const become = (next, act) => () => {
    state = next;
    for (const socket of sockets) act(socket);
  };
  return {
    cut: become("cut", (socket) => socket.destroy()),
    /** Nothing passes, and neither end is told. */
    freeze: become("frozen", (socket) => socket.unpipe().pause()),
    mend: become("whole", (socket) => socket.destroy()),
  };
}
