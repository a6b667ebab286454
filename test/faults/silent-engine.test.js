import { once } from "node:events";
import { connect, createServer } from "node:net";
import { join } from "node:path";
import { describe, expect, test } from "vitest";
import { docker, noDocker } from "../rig/engines.js";
import { until } from "../rig/scratch.js";
import { skipAll, testCleanup } from "../rig/suites.js";
import { containersUnder, Project } from "../run/project.js";

const WAITING = /waiting for the engine at unix:\S+relay.sock, which accepts connections but does not answer/;

/** Puts a relay between a project and the tests' engine. While it is frozen, it accepts connections and passes nothing on. */
async function withRelay(freezeAt) {
  const cleanup = testCleanup();
  const project = new Project(cleanup);
  const engine = await docker(["context", "inspect", "--format", "{{.Endpoints.docker.Host}}"]);
  const sockets = new Set();
  let held;
  const relay = {
    freeze: () => (held ??= []),
    thaw() {
      for (const step of held.splice(0)) step();
      held = undefined;
    },
  };
  function pass(from, to) {
    const inTurn = (step) => (held ? held.push(step) : step());
    sockets.add(from);
    from.on("data", (chunk) => {
      if (freezeAt && chunk.includes(freezeAt)) relay.freeze();
      inTurn(() => to.write(chunk));
    });
    from.on("end", () => inTurn(() => to.end())).on("error", () => inTurn(() => to.destroy()));
  }
  const server = createServer({ allowHalfOpen: true }, (client) => {
    const upstream = connect({ path: engine.replace("unix://", ""), allowHalfOpen: true });
    pass(client, upstream);
    pass(upstream, client);
  });
  await once(server.listen(join(project.dir, "relay.sock")), "listening");
  cleanup.add(async () => {
    server.close();
    for (const socket of sockets) socket.destroy();
    for (const { Id } of await containersUnder(project.dir)) await docker(["rm", "--force", Id], {}, { reject: false });
  });
  project.env.DOCKER_HOST = `unix://${server.address()}`;
  return { project, relay };
}

function saidBy(child, pattern) {
  let said = "";
  child.stderr.on("data", (chunk) => {
    said += chunk;
  });
  return until(() => pattern.test(said), `${pattern} on stderr`);
}

describe("an engine that accepts connections and does not answer", () => {
  skipAll(noDocker());

  test("does not keep a run from ending at its timeout, and the container goes once it answers", async () => {
    const { project, relay } = await withRelay();
    const running = project.sh("echo up; exec sleep 100", ["--timeout", "3"]);
    await running.printed("up");
    relay.freeze();
    const { exitCode, stderr } = await running;
    expect(exitCode).toBe(124);
    expect(stderr).toMatch(WAITING);
    expect(stderr).toContain("has not confirmed that every container is gone");
    relay.thaw();
    await until(async () => (await containersUnder(project.dir)).length === 0);
  });

  test("is named by a new run, which goes on when it answers", async () => {
    const { project, relay } = await withRelay();
    relay.freeze();
    const running = project.sh("echo ran");
    await saidBy(running, WAITING);
    relay.thaw();
    expect(await running).toMatchObject({ exitCode: 0, stdout: "ran\n" });
  });

  test.for(["GET /info", "POST /containers/create", "/start"])(
    "does not keep SIGTERM from ending a run at %s",
    async (call) => {
      const { project } = await withRelay(call);
      const running = project.sh("true");
      await saidBy(running, WAITING);
      running.kill("SIGTERM");
      const { exitCode, signal, stderr } = await running;
      expect([exitCode, signal]).toEqual([143, undefined]);
      expect(stderr).not.toMatch(/^\s+at /m);
    },
  );
});
