import { once } from "node:events";
import { symlinkSync, writeFileSync } from "node:fs";
import { createServer } from "node:net";
import { join } from "node:path";
import { connect } from "postern";
import { beforeAll, describe, expect, test } from "vitest";
import { noCompose } from "../compose/stack.js";
import { BUSYBOX_IMAGE, docker, NODE_IMAGE, noDocker } from "../rig/engines.js";
import { until } from "../rig/scratch.js";
import { newSite, newSiteOrSkip, skipAll, testCleanup } from "../rig/suites.js";
import { Project } from "../run/project.js";
import { noDatabases, POSTGRES_IMAGE, provideDatabase, REDIS_IMAGE } from "./images.js";

const reason = noDocker() ?? noDatabases();
const CACHE = { cache: { image: REDIS_IMAGE } };
const redis = (...words) => ["redis-cli", "-h", "cache", ...words];

const ids = async (label, env, all = ["--all"]) =>
  (await docker(["ps", ...all, "--quiet", "--filter", `label=${label}`], env)).split("\n").filter(Boolean);

/** Answers each connection on this machine's loopback with a line, until the test ends. Gives the port. */
async function greeter() {
  const server = createServer((socket) => socket.on("error", () => {}).end("from the host\n"));
  await once(server.listen(0, "127.0.0.1"), "listening");
  testCleanup().add(() => server.close());
  return server.address().port;
}

describe("services", () => {
  skipAll(reason);
  beforeAll(() => reason ?? Promise.all([POSTGRES_IMAGE, REDIS_IMAGE].map((image) => provideDatabase(image))));

  test("PostgreSQL needs only its name, takes the first connection, is confined, and goes with a killed run", async () => {
    const project = new Project(testCleanup());
    const inside = "id -u; ls /sys/class/net; grep -o 0000.*cb /proc/self/status; ls -d /work /home/user || true";
    const script = `psql -h db -U postgres -qAt -c 'create table said (line text)' -c "copy said from program '${inside}'" -c 'table said'; echo over; sleep 600`;
    const flags = ["--image", POSTGRES_IMAGE, "--service", `db=${POSTGRES_IMAGE}`, "--limit", "memoryBytes=512MiB"];
    const run = project.sh(script, flags);
    await run.printed("over");
    const { Id, Config } = (await project.containers()).find((one) => !one.Config.Labels["postern.sandbox"]);
    const members = JSON.parse(await docker(["inspect", ...(await ids(`postern.sandbox=${Id}`))]));
    const { HostConfig, Mounts } = members.find((one) => one.Config.Cmd[0] === "postgres");
    expect(HostConfig).toMatchObject({ Memory: 512 * 2 ** 20, PidsLimit: 1024, NetworkMode: `container:${Id}` });
    const [volume, ...otherWritable] = Mounts.filter(({ RW }) => RW);
    expect([volume.Type, otherWritable]).toEqual(["volume", []]);

    run.kill("SIGKILL");
    expect((await run).stdout).toBe("999\nlo\n00000000000000cb\nover\n");
    await expect.poll(() => ids(`postern.owner=${Config.Labels["postern.owner"]}`)).toEqual([]);
    await expect.poll(() => docker(["volume", "ls", "--quiet"])).not.toContain(volume.Name);
  });

  test("the command waits for the server that follows MongoDB's first, and cannot join the anchor", async () => {
    const image = "localhost/postern-test/mongo:1";
    await docker(["tag", BUSYBOX_IMAGE, image]);
    const pidFile = "/tmp/docker-entrypoint-temp-mongod.pid";
    const entry = `mkdir -p /tmp /srv; cd /srv; touch ${pidFile}; echo first >index.html; httpd -f -p 27017 &
      sleep 1; kill $!; wait; rm ${pidFile}; sleep 1; echo real >index.html; exec httpd -f -p 27017`;
    const service = JSON.stringify({ image, command: ["sh", "-c", entry], ready: { command: "true" } });
    const script = `http.get("http://127.0.0.1:27017", (answer) => answer.pipe(process.stdout));
      net.connect("\\0postern-lifeline").resume()`;
    const flags = ["--image", NODE_IMAGE, "--service", `db=${service}`, "--timeout", "20"];
    const { exitCode, stdout } = await new Project(testCleanup()).run([...flags, "--", "node", "-e", script]);
    expect([exitCode, stdout]).toEqual([0, "real\n"]);
  });

  test("a forwarded port is never taken for a service's", async () => {
    const flags = [
      "--image",
      BUSYBOX_IMAGE,
      "--service",
      `cache=${REDIS_IMAGE}`,
      "--forward",
      `6379:localhost:${await greeter()}`,
    ];
    const { exitCode, stdout, stderr } = await new Project(testCleanup()).sh("echo ran", flags);
    expect([exitCode, stdout]).toEqual([125, ""]);
    expect(stderr).toContain("service cache needs port 6379, which is taken inside the sandbox");
  });

  test("what a service stores counts against limits.diskBytes", async () => {
    const fill = "redis-cli -h cache config set rdbcompression no; redis-cli -h cache setrange big 100000000 x";
    const flags = ["--image", REDIS_IMAGE, "--service", `cache=${REDIS_IMAGE}`, "--limit", "diskBytes=20MiB"];
    const { exitCode, stderr } = await new Project(testCleanup()).sh(
      `${fill}; redis-cli -h cache save; sleep 80`,
      flags,
    );
    expect([exitCode, stderr]).toEqual([125, expect.stringContaining("stopped at limits.diskBytes")]);
  });

  test("one that fails, or is never ready, shows its last lines, no command runs, and Ctrl-C ends the wait", async () => {
    const site = await newSite("docker");
    const busybox = (script, ready) => ({ db: { image: BUSYBOX_IMAGE, command: ["sh", "-c", script], ready } });
    const profiles = {
      dies: { services: busybox("echo one; printf 'no \\033[31mlicence\\n'; exit 3", { port: 7000 }) },
      lacking: { services: { db: { image: BUSYBOX_IMAGE, command: ["no-such-server"] } } },
      silent: { services: busybox("sleep 600", { port: 7000 }) },
      unwell: { services: busybox("echo starting; sleep 600", { command: "false", timeoutMs: 1500 }) },
    };
    await site.start([], { warm: 0, profiles });
    const [dies, unwell, lacking] = await Promise.all(
      ["dies", "unwell", "lacking"].map((profile) => site.ask({ argv: ["echo", "ran"], profile })),
    );
    expect(dies).toMatchObject({ exit: 125, error: "service_failed" });
    expect(dies.message).toBe("service db ended before it was ready; its last lines: one | no \\x1b[31mlicence");
    expect(unwell.message).toMatch(/^service db was not ready within ready.timeoutMs \(1500\): its check, .*starting$/);
    expect(lacking).toMatchObject({ exit: 125, error: "service_failed" });
    expect(lacking.message).toMatch(/^service db: .*no-such-server.*; check its image, command and entrypoint$/);
    expect(`${dies.out}${unwell.out}${lacking.out}`).not.toContain("ran");
    await expect.poll(() => site.containers()).toEqual([]);

    const waiting = site.send({ argv: ["true"], profile: "silent" });
    await until(async () => (await site.containers()).length === 3, "the service to start");
    site.control(waiting, { action: "signal", signal: "SIGINT" });
    expect(await site.answer(waiting)).toMatchObject({ error: "aborted" });
    await expect.poll(() => site.containers()).toEqual([]);
  });

  test.for(["docker", "podman"])(
    "on %s each sandbox has its own, which a killed watcher takes along",
    async (name, { skip }) => {
      const site = await newSiteOrSkip(name, skip);
      await provideDatabase(REDIS_IMAGE, site.env);
      // Docker would hand on the sandbox's files of names, which are the host's, as writable.
      const command = `redis-cli -h cache ping | grep PONG && ! grep -E ' /etc/(hosts|resolv.conf) rw' /proc/self/mountinfo`;
      const services = { cache: { image: REDIS_IMAGE, ready: { command, timeoutMs: 30_000 } } };
      await site.start([], { warm: 0, image: REDIS_IMAGE, services });
      const postern = await connect({ mailbox: site.mailbox });
      testCleanup().add(() => postern.close().catch(() => {}));
      const [one, other] = await Promise.all([postern.open(), postern.open()]);
      await one.commands.run(redis("set", "key", "mine"));
      expect((await one.commands.run(redis("get", "key"))).stdout).toBe("mine\n");
      expect((await other.commands.run(redis("get", "key"))).stdout).toBe("\n");
      await other.close();
      expect(await site.containers()).toHaveLength(3);

      const owner = `postern.owner=${site.label()}`;
      await site.watcher.stop("SIGKILL");
      await expect.poll(() => ids(owner, site.env, [])).toEqual([]);
      await site.start([], { warm: 0 });
      expect(await ids(owner, site.env)).toEqual([]);
    },
  );

  test("a spare's is ready ahead, a durable sandbox's outlives its watcher, and the loss of one is reported", async () => {
    const site = await newSite("docker");
    const config = { image: REDIS_IMAGE, services: CACHE };
    await site.start([], { ...config, warm: 1 });
    const spare = await until(async () => (await site.containers()).length === 3 && site.containers());
    const script = "redis-cli -h cache shutdown nosave; echo down; sleep 600";
    const short = site.send({ argv: ["sh", "-c", script] });
    await until(() => /service cache ended; its last lines: .*bye bye/.test(site.watcher.log), "the report");
    expect(await site.containers()).not.toContain(spare[0]);
    site.control(short, { action: "abort" });
    await site.watcher.stop();

    await site.start(["--fresh"], { ...config, warm: 0 });
    const keeps =
      "redis-cli -h cache set key kept; until [ -e /tmp/go ]; do sleep 0.1; done; redis-cli -h cache get key";
    const n = site.send({ argv: ["sh", "-c", keeps], durable: true });
    await site.printed(n, "OK");
    await site.watcher.stop("SIGKILL");
    await site.start([], { ...config, warm: 0 });
    await docker(["exec", (await site.containers()).at(-1), "touch", "/tmp/go"]);
    expect(await site.answer(n)).toMatchObject({ exit: 0, out: "OK\nkept\n" });
    await expect.poll(() => site.containers()).toEqual([]);
  });

  test("a Compose file is read once, with no secret and no other file, and its services are saved", async ({
    skip,
  }) => {
    skip(Boolean(noCompose()), noCompose());
    const project = new Project(testCleanup());
    project.env.XDG_CONFIG_HOME = join(project.dir, "config");
    writeFileSync(join(project.dir, "private.env"), "PRIVATE=of-the-host\n");
    project.write(".env", "DATABASE=shop\nAPI_TOKEN=k3Jq9Zx7Lm2Pv8Rt5Wn1\n");
    project.write(
      "compose.yaml",
      `services:
  app: { build: . }
  db:
    image: ${POSTGRES_IMAGE}
    command: postgres -c 'cluster_name=two words'
    environment: [POSTGRES_PASSWORD=postgres, POSTGRES_DB=$DATABASE, SEEN=$API_TOKEN/$OF_SHELL$DOCKER_PASSWORD/$$x]
    env_file: ../private.env
    healthcheck: { test: pg_isready -d $$POSTGRES_DB }
    volumes: ["/:/host"]
`,
    );
    const flags = ["--save", "--image", POSTGRES_IMAGE, "--services-from", "compose.yaml"];
    const saved = await project.run(flags, { env: { OF_SHELL: "leaked", DOCKER_PASSWORD: "leaked" } });
    expect(saved.stderr).toContain(`db=${POSTGRES_IMAGE}; ignored: app (it is built), db.env_file, db.volumes`);
    expect(saved.exitCode).toBe(0);

    writeFileSync(join(project.dir, "compose.yaml"), "services: { db: { image: of-another-project } }");
    symlinkSync(project.dir, join(project.work, "folder"));
    symlinkSync(join(project.dir, "compose.yaml"), join(project.work, "file.yaml"));
    for (const path of ["folder/compose.yaml", "file.yaml"]) {
      const linked = await project.run(["--save", "--services-from", path]);
      expect([linked.exitCode, linked.stderr]).toEqual([125, expect.stringContaining("leads through a link")]);
    }

    project.write("compose.yaml", "services: { db: { image: another } }");
    const sql = ["show cluster_name", "create table t (a text)", "copy t from program 'echo $SEEN$PRIVATE'", "table t"];
    const { stdout } = await project.run([
      "--",
      "psql",
      "-qAt",
      "-hdb",
      "-Upostgres",
      "shop",
      ...sql.map((one) => `-c${one}`),
    ]);
    expect(stdout).toMatch(/^two words\npostern-withheld-API_TOKEN-\w+\/\/\$x\n$/);
  });
});
