import { once } from "node:events";
import { createInterface } from "node:readline";
import { PassThrough } from "node:stream";
import { setTimeout as sleep } from "node:timers/promises";
import { giveTo } from "@postern/host/policy/homes";
import type { Owner } from "@postern/host/policy/places";
import { Containers } from "@postern/host/runners/docker/containers";
import { Engine } from "@postern/host/runners/docker/engine";
import { type Ground, surveyGround } from "@postern/host/runners/docker/ground";
import { BARE_IMAGE, provideImage } from "@postern/host/runners/docker/images";
import { ATTACHED, OWNER_LABEL } from "@postern/host/runners/docker/sandbox-container";
import { RUNTIME_DIR } from "@postern/host/runners/runner";
import { runtimeCommand } from "@postern/host/runners/runtime";
import { LastWords } from "@postern/host/runners/streams";
import { PosternError } from "@postern/protocol/errors";
import { EGRESS_SOCKET } from "@postern/protocol/names";
import { handoverLine } from "./handover.ts";
import type { StartProxy } from "./proxy.ts";

const SOCKET_DIR = "/run/egress";
const NOBODY = { uid: 65534, gid: 65534 };
const START_MS = 60_000;
const STOP_MS = 5000;

/** The keys are the caller's, so the process that holds them is too, whoever owns the work tree. Never root. */
const keyHolder = (): Owner => {
  const [uid, gid] = [process.getuid?.(), process.getgid?.() ?? 0];
  return uid ? { uid, gid } : NOBODY;
};

function egressContainer({ confinement, paths, runtime }: Ground, image: string, label: string, folder: string) {
  const binds = [
    { source: paths.translate(runtime), target: RUNTIME_DIR, readOnly: true },
    { source: paths.translate(folder), target: SOCKET_DIR, readOnly: false },
  ];
  const flags = ["--socket", `${SOCKET_DIR}/${EGRESS_SOCKET}`, "--handover", "--until-stdin-closes"];
  return {
    ...ATTACHED,
    Image: image,
    Cmd: [...runtimeCommand("cli.js"), "egress", ...flags],
    User: `${confinement.user.uid}:${confinement.user.gid}`,
    Labels: { [OWNER_LABEL]: label },
    // On the host's network, a name or address in a rule, a route or HTTPS_PROXY means what it means to the user.
    HostConfig: { ...confinement.hostConfig(binds), NetworkMode: "host" },
  };
}

/** The proxy in a container of its own, which ends when this process does. */
export const startProxy: StartProxy = async ({ settings, places, label, notice }, proxySettings, onLine) => {
  const engine = new Engine();
  const holder = keyHolder();
  const folder = places.egress ?? "";
  giveTo(holder, folder);
  const [ground, image] = await Promise.all([
    surveyGround(engine, settings, places, holder),
    provideImage(engine, BARE_IMAGE, () => {}),
  ]);

  const log = new PassThrough();
  const lines = createInterface({ input: log }).on("line", onLine);
  const listening = once(lines, "line").then(() => true);
  const lastWords = new LastWords();
  const containers = new Containers(engine, label);
  const container = await containers.start(
    egressContainer(ground, image.id, label, folder),
    (chunk) => log.write(Buffer.from(chunk)),
    (chunk) => lastWords.add(chunk),
  );
  const remove = () => container.remove().then(() => containers.close());
  const closedOr = (ms: number) => Promise.race([container.closed, sleep(ms, undefined, { ref: false })]);

  container.socket.write(handoverLine(proxySettings));
  if (!(await Promise.race([listening, closedOr(START_MS)]))) {
    await remove();
    throw new PosternError("engine_unavailable", `the egress container did not start${lastWords}`);
  }
  let stopping = false;
  void container.closed.then(
    () => stopping || notice(`the egress container has ended, so nothing gets out${lastWords}`),
  );
  return async () => {
    stopping = true;
    // It leaves by itself, after its last decision.
    container.socket.end();
    await closedOr(STOP_MS);
    await remove();
  };
};
