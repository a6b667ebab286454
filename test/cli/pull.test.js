import { createHash } from "node:crypto";
import { mkdirSync, readdirSync, readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { gzipSync } from "node:zlib";
import { execa } from "execa";
import { afterAll, beforeAll, expect, test } from "vitest";
import { docker, noBusybox, noPrivateEngine, privateEngine } from "../rig/engines.js";
import { findProgram, postern } from "../rig/programs.js";
import { Cleanup, scratch, until } from "../rig/scratch.js";
import { newSite, skipAll, testCleanup } from "../rig/suites.js";
import { Project } from "../run/project.js";

const reason = noPrivateEngine("dockerd") ?? noBusybox();
skipAll(reason);

const LOGIN = btoa("user:pass:word");

const digest = (bytes) => `sha256:${createHash("sha256").update(bytes).digest("hex")}`;
const MANIFEST = "application/vnd.docker.distribution.manifest.v2+json";

// Serves a folder as a registry, slowly enough for the engine to report progress. Port 5001 wants a login.
const REGISTRY = `const serve = async (request, response) => {
  if (request.socket.localPort === 5001 && request.headers.authorization !== "Basic ${LOGIN}") {
    return response.writeHead(401, { "www-authenticate": 'Basic realm="test"' }).end();
  }
  const file = process.argv[1] + request.url;
  if (request.url.startsWith("/v2/stalled/")) return;
  if (request.url === "/v2/") return response.end();
  if (!require("fs").existsSync(file)) return response.writeHead(404).end();
  const body = require("fs").readFileSync(file);
  response.writeHead(200, { "content-type": "${MANIFEST}", "content-length": body.length });
  for (let at = 0; at < body.length; at += 200000) {
    response.write(body.subarray(at, at + 200000));
    await new Promise((resolve) => setTimeout(resolve, 60));
  }
  response.end();
};
const listen = (port, then) => require("http").createServer(serve).listen(port, "127.0.0.1", then);
listen(5000, () => listen(5001, () => console.log("listening")))`;

async function publishBusybox(folder, more = {}) {
  const busybox = findProgram("busybox");
  const layer = (await execa("tar", ["-chP", "--transform", "s|.*|busybox|", busybox], { encoding: "buffer" })).stdout;
  const architecture = process.arch === "x64" ? "amd64" : process.arch;
  const config = JSON.stringify({
    architecture,
    os: "linux",
    config: {},
    ...more,
    rootfs: { type: "layers", diff_ids: [digest(layer)] },
  });
  const blob = (type, bytes) => {
    writeFileSync(join(folder, "blobs", digest(bytes)), bytes);
    return { mediaType: `application/vnd.docker.${type}`, size: bytes.length, digest: digest(bytes) };
  };
  for (const part of ["blobs", "manifests"]) mkdirSync(join(folder, part), { recursive: true });
  const manifest = JSON.stringify({
    schemaVersion: 2,
    mediaType: MANIFEST,
    config: blob("container.image.v1+json", config),
    layers: [blob("image.rootfs.diff.tar.gzip", gzipSync(layer))],
  });
  for (const name of ["latest", digest(manifest)]) writeFileSync(join(folder, "manifests", name), manifest);
}

const shared = new Cleanup();
let engine;
let served;
beforeAll(async () => {
  if (reason) return;
  engine = await privateEngine(shared, "docker");
  served = scratch(shared);
  await publishBusybox(join(served, "v2/tiny"));
  const enginePid = readFileSync(join(engine.socket, "../pid"), "utf8");
  const inItsNetwork = ["--net", "--target", enginePid, process.execPath, "-e", REGISTRY, served];
  const registry = execa("nsenter", inItsNetwork, { reject: false });
  shared.add(() => registry.kill());
  await until(() => new Promise((resolve) => registry.stdout.once("data", resolve)));
});
afterAll(() => shared.run());

test("a missing image is pulled with progress, one that cannot be is named, and Ctrl-C ends a pull or a build", async () => {
  const cleanup = testCleanup();
  const site = await newSite("docker");
  Object.assign(site.env, engine.env);
  const failed = site.spawnWatcher(["--image", "127.0.0.1:5000/absent"]);
  expect(await failed.ended).toBe(125);
  expect(failed.log).toContain('missing image "127.0.0.1:5000/absent"');

  const project = new Project(cleanup);
  const temporary = scratch(cleanup);
  const env = { ...project.env, ...engine.env, TMPDIR: temporary };
  for (const [args, begun] of [
    [["run", "--image", "127.0.0.1:5000/stalled", "true"], "pulling"],
    [["image", "--offline"], "building"],
  ]) {
    const child = postern(args, { cwd: project.work, env });
    cleanup.add(() => child.kill("SIGKILL"));
    child.stderr.on("data", (text) => String(text).includes(begun) && child.kill("SIGINT"));
    expect(await child).toMatchObject({ exitCode: 130 });
    expect([project.leftovers(), readdirSync(temporary)]).toEqual([[], []]);
  }
  expect(await docker(["images", "--quiet"], engine.env)).toBe("");

  await site.start(["--image", "127.0.0.1:5000/tiny"]);
  expect(site.watcher.log).toMatch(/pulling image 127.0.0.1:5000\/tiny\n.*downloaded \d+ of \d+ MB/s);
  expect((await site.launch(["/busybox", "echo", "pulled"])).stdout).toBe("pulled\n");
}, 180_000);

const helper = (answer) => `#!/bin/sh\n[ "$1 $(cat)" = "get 127.0.0.1:5001" ] && echo '${answer}'\n`;
const HELPERS = {
  good: helper('{"Username":"user","Secret":"pass:word"}'),
  empty: `${helper("credentials not found in native keychain")}exit 1`,
  locked: "#!/bin/sh\necho the keyring is locked >&2; exit 1",
};
const stored = (auth) => ({ auths: { "http://127.0.0.1:5001/v2/": { auth } } });

test.for([
  ["a stored login", stored(LOGIN), 0, /is ready/],
  ["the registry's own helper", { credHelpers: { "127.0.0.1:5001": "good" }, credsStore: "locked" }, 0, /is ready/],
  ["the store's helper", { credsStore: "good" }, 0, /is ready/],
  ["another registry's login", { auths: { "127.0.0.1:5000": { auth: LOGIN } } }, 125, /no login: .*`docker login 127/],
  ["a wrong login", stored(btoa("user:wrong")), 125, /it used the login in .*config.json/],
  ["a helper that has none", { credsStore: "empty" }, 125, /it used no login: /],
  ["a helper that fails", { credsStore: "locked" }, 125, /docker-credential-locked failed: the keyring is locked/],
  ["a helper that is missing", { credsStore: "gone" }, 125, /docker-credential-gone is not on the PATH/],
])("a private image is pulled, or the cause is named, with %s", async ([, config, exitCode, said]) => {
  const folder = scratch(testCleanup());
  writeFileSync(join(folder, "config.json"), JSON.stringify(config));
  for (const [name, text] of Object.entries(HELPERS)) {
    writeFileSync(join(folder, `docker-credential-${name}`), text, { mode: 0o755 });
  }
  const env = { ...engine.env, DOCKER_CONFIG: folder, PATH: `${folder}:${process.env.PATH}` };
  await docker(["rmi", "127.0.0.1:5001/tiny"], engine.env, { reject: false });
  const pulled = await postern(["image", "--from", "127.0.0.1:5001/tiny"], { env, cwd: folder });
  expect(pulled).toMatchObject({ exitCode, stderr: expect.stringMatching(said) });
  expect(pulled.stderr).not.toMatch(/pass:word|user:wrong/);
});

test("the fallback image says why it is one, and gives way once the real image can be pulled", async () => {
  const project = new Project(testCleanup());
  const env = { ...engine.env, XDG_CACHE_HOME: project.dir, POSTERN_BASE_IMAGE: "127.0.0.1:5000/later" };
  const idOf = (name) => docker(["inspect", "--format", "{{.Id}}", name], engine.env);
  expect((await postern(["image"], { env })).stderr).toMatch(/could not pull.*later.*this machine's own programs/s);
  await publishBusybox(join(served, "v2/later"));
  expect(await project.run(["true"], { env })).toMatchObject({ exitCode: 0, stderr: "" });
  expect((await postern(["image"], { env })).stderr).toContain("no longer rests on this machine's programs");
  expect(await idOf("postern-harness")).toBe(await idOf("127.0.0.1:5000/later"));

  // A run tries by itself when the fallback image is old, and not again soon after.
  await publishBusybox(join(served, "v2/old"), { created: "2020-01-01T00:00:00Z", comment: "postern.stand-in" });
  await docker(["pull", "127.0.0.1:5000/old"], engine.env);
  await docker(["rmi", "127.0.0.1:5000/later"], engine.env);
  for (const next of ["later", "old"]) {
    await docker(["tag", "127.0.0.1:5000/old", "postern-harness"], engine.env);
    expect((await project.run(["/busybox", "true"], { env })).exitCode).toBe(0);
    expect(await idOf("postern-harness")).toBe(await idOf(`127.0.0.1:5000/${next}`));
  }
}, 180_000);
