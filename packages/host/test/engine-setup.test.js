import { once } from "node:events";
import { mkdirSync, writeFileSync } from "node:fs";
import { createServer } from "node:http";
import { dirname, join } from "node:path";
import fc from "fast-check";
import { expect, onTestFinished, test } from "vitest";
import { scratch } from "../../../test/rig/scratch.js";
import { testCleanup } from "../../../test/rig/suites.js";
import { cuts, holds, inChunks } from "../../protocol/test/seeded.js";
import { DEFAULT_LIMITS } from "../../settings/src/limits.ts";
import { checkEnforceable, confinementFor } from "../src/engine/confinement.ts";
import { findEndpoint } from "../src/engine/endpoint.ts";
import { askEngine, demultiplexer } from "../src/engine/http-agents.ts";
import { traitsOf, withAdvice } from "../src/engine/traits.ts";
import { canMountSocket } from "../src/runners/docker/sandbox-container.ts";
import { firstOfEachName } from "../src/runtime/assemble-runtime.ts";

const owner = { uid: 1000, gid: 1001 };
const root = { uid: 0, gid: 0 };
const binds = [{ source: "/tree", target: "/work", readOnly: false }];
const PODMAN = { BuildahVersion: "1" };
const DESKTOP = { OperatingSystem: "Docker Desktop", KernelVersion: "6.10-linuxkit" };
const MAC = { kernel: undefined };
const contained = (ownUsers) => ({ container: { ownUsers } });

const traits = (features, info, vantage) =>
  traitsOf(
    { KernelVersion: "6.12", SecurityOptions: features.map((name) => `name=${name}`), ...info },
    { kernel: "6.12", ...vantage },
  );

test.for([
  ["rootful Docker", traits(["seccomp,profile=default"]), owner, undefined],
  ["rootless Docker", traits(["rootless"]), root, undefined],
  ["rootless Podman", traits(["rootless"], PODMAN), owner, "keep-id"],
  ["rootless Podman 4", traits([], { ...PODMAN, Rootless: true }), owner, "keep-id"],
  ["a container of rootless Docker", traits(["rootless"], {}, contained(false)), owner, undefined],
  ["a container of rootless Podman", traits(["rootless"], PODMAN, contained(false)), owner, undefined],
  ["one that keeps its id", traits(["rootless"], PODMAN, contained(true)), owner, "keep-id"],
  ["Docker Desktop on a Mac", traits([], DESKTOP, MAC), owner, undefined],
  ["Docker Desktop on Linux", traits([], DESKTOP), root, undefined],
  ["Docker Desktop in WSL 2", traits([], DESKTOP, { kernel: DESKTOP.KernelVersion }), owner, undefined],
  ["Podman's machine", traits(["rootless", "selinux"], PODMAN, MAC), owner, "keep-id"],
])("on %s, files stay the owner's", ([, found, user, mode]) => {
  const { userFor, hostConfig } = confinementFor(found);
  expect([userFor(owner), hostConfig(binds).UsernsMode]).toEqual([user, mode]);
});

test("userns-remap is refused, and under SELinux nothing is relabelled or turned off unasked", () => {
  expect(() => confinementFor(traits(["userns"]))).toThrow("userns-remap");
  expect(() => confinementFor(traits(["selinux"]))).toThrow('set "selinux"');
  expect(confinementFor(traits(["selinux"]), "relabel").hostConfig(binds).Binds).toEqual(["/tree:/work:rw,z"]);
  expect(confinementFor(traits(["selinux"]), "disable").hostConfig(binds).SecurityOpt).toContain("label=disable");
});

test("the proxy's socket is mounted only where a sandbox can connect to it", () => {
  const mounts = (found, settings = {}, runtime = undefined, info = { DefaultRuntime: "runc" }) =>
    canMountSocket({ traits: found, info, context: { settings } }, { runtime });
  const selinux = traits(["selinux"]);
  expect([
    mounts(traits([])),
    mounts(traits([]), {}, "io.containerd.runc.v2"),
    mounts(selinux, { selinux: "disable" }),
  ]).not.toContain(false);
  expect([
    mounts(traits([], {}, MAC)),
    mounts(selinux, { selinux: "relabel" }),
    mounts(traits([]), {}, "runsc"),
    mounts(traits([]), {}, undefined, { DefaultRuntime: "kata" }),
  ]).not.toContain(true);
});

test("a limit that the engine would drop is refused, unless it is off", () => {
  const check = (info, found, limits) => () =>
    checkEnforceable({ limits: { ...DEFAULT_LIMITS, ...limits } }, info, found);
  const info = { MemoryLimit: false, PidsLimit: true, CpuCfsQuota: true };
  expect(check(info, traits([]))).toThrow("limits.memoryBytes");
  expect(check(info, traits([]), { memoryBytes: 0 })).not.toThrow();
  const podman = traits(["rootless"], PODMAN);
  expect(check({ ...info, MemoryLimit: true, CgroupVersion: "1" }, podman)).toThrow("needs cgroup v2");
  expect(check({ ...info, CgroupVersion: "2" }, podman)).not.toThrow();
});

test("a failed start names Snap, or a folder that the virtual machine lacks", () => {
  const refused = "exec /sbin/docker-init: operation not permitted";
  expect(withAdvice(refused, traits([], { DockerRootDir: "/var/snap/docker/common/var-lib-docker" }))).toContain(
    "Snap",
  );
  expect(withAdvice("bind source path does not exist: /srv", traits([], {}, MAC))).toContain("share that folder");
  expect(withAdvice(refused, traits([]))).toBe(refused);
});

test("with no usual socket, an engine of the user's own is found", () => {
  const home = scratch(testCleanup());
  const env = { DOCKER_CONFIG: "/nonexistent", HOME: home, XDG_RUNTIME_DIR: join(home, "run"), TMPDIR: home };
  const usual = join(home, "usual.sock");
  const afterMaking = (path) => {
    mkdirSync(dirname(join(home, path)), { recursive: true });
    writeFileSync(join(home, path), "");
    return findEndpoint(env, usual).options.socketPath.slice(home.length + 1);
  };
  expect(findEndpoint(env, usual).url).toBe(`unix://${usual}`);
  const rising = [
    "podman/podman-machine-default-api.sock",
    ".colima/default/docker.sock",
    "run/podman/podman.sock",
    "usual.sock",
  ];
  expect(rising.map(afterMaking)).toEqual(rising);
});

test("an engine's address is read as the Docker CLI reads it", () => {
  const none = { DOCKER_CONFIG: "/nonexistent" };
  const tls = { ...none, DOCKER_HOST: "tcp://engine.example", DOCKER_TLS_VERIFY: "1" };
  expect(findEndpoint(tls).options).toEqual({ host: "engine.example", port: 2376, protocol: "https" });
  expect(() => findEndpoint({ ...none, DOCKER_HOST: "ssh://engine.example" })).toThrow("not supported");
  expect(() => findEndpoint({ ...none, DOCKER_CONTEXT: "gone" })).toThrow('"gone" does not exist');
});

test.for(["127.0.0.1", "[::1]"])("an engine at tcp://%s answers a ping", async (host, { skip }) => {
  const server = createServer(({ url }, response) => response.end(url)).listen(0, host.replace(/[[\]]/g, ""));
  onTestFinished(() => server.close());
  await once(server, "listening").catch(({ code }) => skip(`this machine has no ${host} (${code})`));
  const { options } = findEndpoint({ DOCKER_HOST: `tcp://${host}:${server.address().port}` });
  expect(await askEngine(options, "/_ping")).toBe("/_ping");
});

test("an attach stream is split the same in any chunks", () => {
  holds(
    fc.property(fc.array(fc.tuple(fc.constantFrom(1, 2), fc.uint8Array())), cuts, (frames, at) => {
      const stream = Buffer.concat(
        frames.flatMap(([fd, bytes]) => [Buffer.of(fd, 0, 0, 0, 0, 0, 0, bytes.length), bytes]),
      );
      const got = { 1: [], 2: [] };
      const push = demultiplexer(...[1, 2].map((fd) => (chunk) => got[fd].push(...chunk)));
      for (const chunk of inChunks(stream, at)) push(chunk);
      for (const fd of [1, 2])
        expect(got[fd]).toEqual(frames.flatMap(([own, bytes]) => (own === fd ? [...bytes] : [])));
    }),
  );
});

test("the runtime takes Node's own copy of a library that an addon finds elsewhere", () => {
  const [own, libc, system] = ["/opt/node/lib/libstdc++.so.6", "/lib/libc.so.6", "/lib/libstdc++.so.6"];
  expect(firstOfEachName([own, libc, system])).toEqual([own, libc]);
});
