import { expect, test } from "vitest";
import { until } from "../rig/scratch.js";
import { newSite, skipAll } from "../rig/suites.js";
import { noDatabases, POSTGRES_IMAGE, REDIS_IMAGE } from "../services/images.js";
import { heldRun, noPodsLeft, podsOf } from "./cluster.js";

skipAll(noDatabases());

test("each pod has its own PostgreSQL and Redis, ready before the command, which end with a killed watcher", async () => {
  const site = await newSite("kubernetes");
  const services = { db: { image: POSTGRES_IMAGE }, test_cache: { image: REDIS_IMAGE } };
  await site.start([], { warm: 0, image: POSTGRES_IMAGE, services });
  const script = `psql -h db -U postgres -c 'create table once (n int)' && printf 'ping\\r\\nquit\\r\\n' | nc 127.0.0.1 6379`;
  for (const _ of ["first", "second"]) {
    const answer = await site.ask({ argv: ["sh", "-c", script], inherit: true });
    expect(answer, answer.message ?? answer.err).toMatchObject({ exit: 0, out: "CREATE TABLE\n+PONG\r\n+OK\r\n" });
  }
  await noPodsLeft(site);

  await heldRun(site);
  await site.watcher.stop("SIGKILL");
  const hasEnded = ({ status }) => status.initContainerStatuses.every(({ state }) => state.terminated);
  await until(async () => (await podsOf(site)).every(hasEnded), "the services to end", 120_000);
  await site.start([], { warm: 0 });
  await noPodsLeft(site);
});

test("a service that fails, or is never ready, shows its last lines", async () => {
  const site = await newSite("kubernetes");
  const busybox = (script, ready) => ({
    services: { db: { image: "localhost/busybox:test", command: ["sh", "-c", script], ready } },
  });
  const profiles = {
    dies: busybox("echo no licence; exit 3", { port: 7000 }),
    unwell: busybox("echo starting; sleep 600", { command: "echo not yet; false", timeoutMs: 8000 }),
  };
  await site.start([], { warm: 0, profiles });
  const dies = await site.ask({ argv: ["true"], profile: "dies" });
  expect(dies).toMatchObject({ exit: 125, error: "service_failed" });
  expect(dies.message).toBe("service db ended with exit 3 before it was ready; its last lines: no licence");
  const unwell = await site.ask({ argv: ["true"], profile: "unwell" });
  expect(unwell.message).toMatch(/was not ready within .* fails; that said: not yet; its last lines: starting$/);
  await noPodsLeft(site);
});
