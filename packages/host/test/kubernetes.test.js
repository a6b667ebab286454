import { once } from "node:events";
import { readdirSync, readFileSync, writeFileSync } from "node:fs";
import { createServer } from "node:http";
import { join } from "node:path";
import { describe, expect, test, vi } from "vitest";
import { REPOSITORY } from "../../../test/rig/programs.js";
import { scratch } from "../../../test/rig/scratch.js";
import { newSite, testCleanup } from "../../../test/rig/suites.js";
import { planFromOptions } from "../../settings/src/plan.ts";
import { resolveProfiles } from "../../settings/src/profiles.ts";
import { seccompProfile } from "../src/engine/seccomp.ts";
import { specify } from "../src/policy/specification.ts";
import { Cluster } from "../src/runners/kubernetes/cluster.ts";
import { controlPod, sandboxPod } from "../src/runners/kubernetes/pod-spec.ts";
import { endOf, serviceEnd, serviceFailure, startFailure } from "../src/runners/kubernetes/pod-status.ts";
import { storageFor } from "../src/runners/kubernetes/pod-storage.ts";
import { checkSettings } from "../src/runners/kubernetes/preflight.ts";

const CLAIMS = { workspaceClaim: "data/tree", homesClaim: "data/homes" };

function contextFor({ kubernetes, ...rest } = {}) {
  const settings = planFromOptions({ runner: "kubernetes", kubernetes: { ...CLAIMS, ...kubernetes }, ...rest });
  return { settings, places: {}, profiles: [...resolveProfiles(settings, {}).values()] };
}

const COPY = {
  tree: "/homes/copies/a/0/tree",
  covers: [{ path: ".git", source: "/homes/git/a", writable: true }],
  mounts: [{ source: "/tree/.git/objects", target: "/objects", readOnly: true }],
};

function podsFor(given, plan = {}, git = undefined, kind = {}) {
  const { settings, profiles } = contextFor(given);
  const profile = profiles.at(-1);
  const basis = {
    settings,
    label: "mine",
    user: { uid: 7, gid: 8 },
    runtimeImage: "postern:1",
    owner: { name: "watcher" },
  };
  const folder = "/homes/supplies/files";
  const systemFiles = { folder, mounts: new Map() };
  const facts = { variables: {}, workspace: "/tree", homeFolder: "/homes/state/sandbox/a", systemFiles };
  const spec = specify({ profile, ...kind }, { ...facts, user: basis.user, git });
  const storage = storageFor({ ...CLAIMS, workspace: "/tree", root: "/homes", build: "b", ...plan }, spec);
  return { sandbox: sandboxPod(basis, spec, storage), control: controlPod(basis, spec, []) };
}

describe("a sandbox's pod", () => {
  test("has each service as a restricted sidecar with no mount, whose failure is named", () => {
    const services = { test_db: { image: "postgres:17-alpine", env: { A: "$(B)" }, command: ["-c", "fsync=off"] } };
    const { spec } = podsFor({ services }).sandbox;
    expect(spec.hostAliases).toBeUndefined();
    expect(spec.initContainers.at(-1)).toEqual({
      name: "service-test-db",
      image: "postgres:17-alpine",
      restartPolicy: "Always",
      args: ["-c", "fsync=off"],
      env: [
        { name: "A", value: "$$(B)" },
        { name: "POSTGRES_HOST_AUTH_METHOD", value: "trust" },
      ],
      resources: spec.containers[0].resources,
      securityContext: {
        ...spec.containers[0].securityContext,
        readOnlyRootFilesystem: false,
        runAsUser: 70,
        runAsGroup: 70,
      },
      terminationMessagePolicy: "FallbackToLogsOnError",
    });
    const lastState = { terminated: { exitCode: 3, message: "one\ntwo\n" } };
    expect(serviceFailure({ status: { initContainerStatuses: [{ name: "service-db", lastState }] } }).message).toBe(
      "service db ended with exit 3 before it was ready; its last lines: one | two",
    );
    const withItsPod = { status: { phase: "Failed", initContainerStatuses: [{ name: "service-db", lastState }] } };
    expect(serviceEnd(withItsPod, "service-db")).toBeUndefined();
  });

  test("lays a profile's placement over the top level's, and never asks for more than its limits", () => {
    const { spec } = podsFor({
      kubernetes: { nodeSelector: { pool: "a", zone: "z" }, requests: { cpus: 2 } },
      profiles: { one: { limits: { cpus: 0.5, memoryBytes: 0 }, kubernetes: { nodeSelector: { pool: "b" } } } },
    }).sandbox;
    expect(spec.nodeSelector).toEqual({ pool: "b", zone: "z" });
    expect(spec.containers[0].resources).toEqual({
      limits: { cpu: "500m" },
      requests: { cpu: "500m", memory: "67108864" },
    });
  });

  test("has the user's host names on its loopback", () => {
    expect(podsFor({ hosts: ["shop.test"] }).sandbox.spec.hostAliases).toEqual([
      { ip: "127.0.0.1", hostnames: ["shop.test"] },
    ]);
  });

  test("is deleted with the watcher's own pod, unless it is durable", () => {
    const owners = (kind) => podsFor({}, {}, undefined, kind).sandbox.metadata.ownerReferences;
    expect([owners({}), owners({ durable: true })]).toEqual([[{ name: "watcher" }], undefined]);
  });

  test("can write only its home, its copy and the scratch folders, and names one claim once", () => {
    const shared = { name: "runtime-1", architecture: "arm64", filled: true };
    const { spec } = podsFor({}, { shared }, COPY).sandbox;
    const mounts = Object.fromEntries(spec.containers[0].volumeMounts.map((mount) => [mount.mountPath, mount]));
    const writable = Object.keys(mounts).filter((path) => !mounts[path].readOnly);
    expect(writable).toEqual(["/tmp", "/var/tmp", "/dev/shm", "/home/user", "/work", "/work/.git"]);
    expect(mounts["/home/user"].subPath).toBe("homes/state/sandbox/a");
    expect(mounts["/objects"].subPath).toBe("tree/.git/objects");
    expect(mounts["/work"].subPath).toBe("homes/copies/a/0/tree");
    expect(spec.volumes.filter((volume) => volume.persistentVolumeClaim)).toHaveLength(1);
    expect(spec).toMatchObject({ initContainers: [], nodeSelector: { "kubernetes.io/arch": "arm64" } });
  });

  test("has its copy, with its git folder, at workPath and at /work", () => {
    const { volumeMounts } = podsFor({ workPath: "/workspace" }, {}, COPY).sandbox.spec.containers[0];
    expect(volumeMounts.slice(-4).map(({ mountPath, subPath }) => [mountPath, subPath])).toEqual([
      ["/work", "homes/copies/a/0/tree"],
      ["/work/.git", "homes/git/a"],
      ["/workspace", "homes/copies/a/0/tree"],
      ["/workspace/.git", "homes/git/a"],
    ]);
  });

  test("gets an init container again when the shared runtime has gone", () => {
    const { spec } = podsFor({}, { shared: { name: "runtime-1", architecture: "amd64", filled: false } }).sandbox;
    expect(spec.initContainers).toMatchObject([{ image: "postern:1" }]);
  });

  test("differs from the control pod in what closes its network", () => {
    const { sandbox, control } = podsFor({ runtime: "closed" });
    const closing = ({ metadata, spec }) => [metadata.labels["postern.role"], spec.runtimeClassName];
    expect([sandbox, control].map(closing)).toEqual([
      ["sandbox", "closed"],
      ["control", undefined],
    ]);
    expect(control.spec.volumes).toBeUndefined();
  });
});

describe("a pod's status, with a sidecar that has ended", () => {
  const SIDECAR = { name: "istio-proxy", state: { terminated: { exitCode: 2 } } };
  const withState = (state, status = {}) => ({
    status: { containerStatuses: [SIDECAR, { name: "sandbox", state }], ...status },
  });

  test("is no failure while the pod is being set up", () => {
    expect(startFailure(withState({ waiting: { reason: "ContainerCreating" } }))).toBeUndefined();
    expect(
      startFailure({ status: { initContainerStatuses: [{ state: { terminated: { exitCode: 0 } } }] } }),
    ).toBeUndefined();
  });

  test("gives a node's eviction ahead of the exit code, as plain text", () => {
    const status = { reason: "Evicted", message: "The node was low on memory.\x1b[2J" };
    const { code, message } = endOf(withState({ terminated: { exitCode: 137 } }, status), "");
    expect([code, message]).toEqual(["sandbox_lost", expect.stringContaining("Evicted: The node was low on memory.")]);
    expect(message).not.toContain("\x1b");
  });

  test("blames memory only when the guest itself was killed", () => {
    const codeAt = (exitCode) => endOf(withState({ terminated: { reason: "OOMKilled", exitCode } }), "").code;
    expect([137, 1].map(codeAt)).toEqual(["out_of_memory", "sandbox_lost"]);
  });
});

describe("what a pod cannot honour", () => {
  test.for([
    [{ mounts: [{ source: "/usr", target: "/data" }] }, /^mounts names host folders/],
    [{ profiles: { one: { limits: { processes: 64 } } } }, /^profiles.one.limits.processes .*podPidsLimit/],
    [{ guestNode: "/bin/node" }, /^guestNode/],
    [{ selinux: "disable" }, /^selinux/],
    [{ kubernetes: { homesClaim: undefined } }, /^kubernetes.homesClaim is not set/],
    [{ kubernetes: { homesClaim: "data/../other" } }, /homesClaim.*must be a claim/],
  ])("is refused by name, case %#", ([given, message]) => {
    expect(() => checkSettings(contextFor(given))).toThrow(message);
  });
});

test.for([
  [undefined, /cannot be read \(ENOENT\)/],
  ["users: [{ token: swordfish", /cannot be read/],
  ["kind: Config", /has no server for context/],
])("a bad kubeconfig is named and not quoted, case %#", async ([text, fault]) => {
  const site = await newSite();
  site.env.KUBECONFIG = join(site.dir, "kubeconfig");
  if (text) writeFileSync(site.env.KUBECONFIG, text);
  const watcher = site.spawnWatcher(["--runner", "kubernetes"], { kubernetes: CLAIMS });
  expect(await watcher.ended).toBe(125);
  expect(watcher.log).toMatch(fault);
  expect(watcher.log).toContain(site.env.KUBECONFIG);
  expect(watcher.log).not.toContain("swordfish");
});

test("a conflict and too many requests are tried again, and a refusal is not", async () => {
  const statuses = [409, 429, 201, 403, 201];
  const server = createServer((_, reply) => {
    reply.writeHead(statuses.shift(), { "content-type": "application/json" }).end('{"metadata":{"name":"made"}}');
  });
  await once(server.listen(0, "127.0.0.1"), "listening");
  testCleanup().add(() => server.close().closeAllConnections());
  const file = join(scratch(testCleanup()), "kubeconfig");
  const cluster = { server: `http://127.0.0.1:${server.address().port}`, "insecure-skip-tls-verify": true };
  const contexts = [{ name: "c", context: { cluster: "c", user: "u" } }];
  const config = { clusters: [{ name: "c", cluster }], users: [{ name: "u" }], contexts, "current-context": "c" };
  writeFileSync(file, JSON.stringify(config));
  vi.stubEnv("KUBECONFIG", file);
  testCleanup().add(() => vi.unstubAllEnvs());
  expect((await new Cluster({}).createPod({})).metadata.name).toBe("made");
  await expect(new Cluster({}).createPod({})).rejects.toMatchObject({ code: "denied" });
  expect(statuses).toEqual([201]);
});

test("the seccomp profile for nodes is the one that Docker sandboxes get", () => {
  const shipped = readFileSync(new URL("../../../kubernetes/node/postern-seccomp.json", import.meta.url), "utf8");
  expect(JSON.parse(shipped)).toEqual(JSON.parse(seccompProfile(["x64", "arm64"])));
});

test("the Kubernetes client is in one chunk, which nothing imports ahead of need", () => {
  const dist = join(REPOSITORY, "dist");
  const holding = (text) =>
    readdirSync(dist).filter(
      (name) => /js$/.test(name) && readFileSync(join(dist, name), "utf8").replace(/\\?\n/g, "").includes(text),
    );
  const chunks = holding("KUBERNETES_SERVICE_HOST");
  expect(chunks).toEqual([expect.stringMatching(/^kubernetes-runner-/)]);
  expect(holding(`then(()=>require("./${chunks[0]}")`)).toHaveLength(1);
  expect(holding(`./${chunks[0]}`)).toHaveLength(1);
});
