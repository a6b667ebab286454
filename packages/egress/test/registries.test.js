import { createHash } from "node:crypto";
import { mkdirSync, readFileSync, symlinkSync, writeFileSync } from "node:fs";
import { connect } from "node:net";
import { homedir } from "node:os";
import { dirname, join } from "node:path";
import { execa } from "execa";
import { expect, onTestFinished, test, vi } from "vitest";
import { markWritable } from "../../system/src/writable-folders.ts";
import { formatRule } from "../src/policy/rules.ts";
import { UserSettings } from "../src/settings/registries/user-settings.ts";
import { expandRules } from "../src/settings/rule-sets.ts";
import { folder, proxy, site, tcpServer } from "./rig.js";

const PASSWORD = "dummy-password-0123456789";
const BASIC = `Basic ${btoa(`me:${PASSWORD}`)}`;

function folderWith(files) {
  const top = folder();
  for (const [path, text] of Object.entries(files)) {
    mkdirSync(dirname(join(top, path)), { recursive: true });
    writeFileSync(join(top, path), text);
  }
  return top;
}

const userWith = (files, more) => ({ HOME: folderWith(files), NPM_CONFIG_GLOBALCONFIG: "/dev/null", ...more });

async function archive(command, files) {
  const top = folderWith(files);
  await execa("sh", ["-ec", command], { cwd: top });
  return readFileSync(join(top, "out"));
}

/**
 * A registry that wants `authorization`, and a proxy with the set. `sh` runs a script with the
 * set's variables and none of the user's files, as a sandbox would.
 */
async function setUp(set, authorization, settingsAt) {
  const served = {};
  const registry = await site((request, reply) => {
    const body = served[request.url];
    request.resume();
    if (request.headers.authorization !== authorization) reply.writeHead(401, { "WWW-Authenticate": "Basic" }).end();
    else reply.writeHead(body ? 200 : 404, request.url.endsWith("/") ? { "Content-Type": "text/html" } : {}).end(body);
  });
  const url = `http://site.test:${registry.port}`;
  const env = userWith(settingsAt(url), { MY_TOKEN: PASSWORD, PIP_CONFIG_FILE: "" });
  const egress = await proxy({ allow: [set], env });
  const relay = await tcpServer((socket) => socket.pipe(connect(egress.socketPath).on("error", () => {})).pipe(socket));
  const variables = Object.assign({}, ...(await expandRules([set], {}, env)).map((rule) => rule.variables));
  expect(JSON.stringify(variables)).not.toContain(PASSWORD);
  const sh = async (script, files = {}) => {
    const HOME = folderWith(files);
    const tools = {
      PATH: process.env.PATH,
      RUSTUP_HOME: join(homedir(), ".rustup"),
      PYENV_ROOT: join(homedir(), ".pyenv"),
    };
    const inside = {
      ...tools,
      ...variables,
      HOME,
      http_proxy: `http://${relay.at}`,
      https_proxy: `http://${relay.at}`,
    };
    return execa("sh", ["-ec", script], { cwd: HOME, env: inside, extendEnv: false, reject: false, all: true });
  };
  const writes = () =>
    registry.requests.filter(({ method }) => !["GET", "HEAD"].includes(method)).map((one) => one.url);
  return { served, url, sh, egress, registry, relay, writes };
}

const lacks = async (program) => (await execa("sh", ["-c", `command -v ${program}`], { reject: false })).failed;

test("npm installs and audits with the user's login, which it never has, and cannot publish", {
  timeout: 120_000,
}, async () => {
  const { served, url, sh, writes, egress, registry } = await setUp("@npm", `Bearer ${PASSWORD}`, (url) => ({
    ".npmrc": `registry=${url}/npm/\n${url.slice(5)}/:_authToken=\${MY_TOKEN}`,
  }));
  const manifest = { name: "@corp/a", version: "1.0.0" };
  served["/npm/a.tgz"] = await archive("tar -czf out package", { "package/package.json": JSON.stringify(manifest) });
  const versions = { "1.0.0": { ...manifest, dist: { tarball: `${url}/npm/a.tgz` } } };
  served["/npm/@corp%2fa"] = JSON.stringify({ name: manifest.name, "dist-tags": { latest: "1.0.0" }, versions });
  served["/npm/@corp%2Fa"] = served["/npm/@corp%2fa"];
  served["/npm/-/npm/v1/security/advisories/bulk"] = "{}";
  const files = {
    "package.json": '{"name":"mine","version":"1.0.0"}',
    ".npmrc": `${url.slice(5)}/npm/:_authToken=own`,
  };
  const ran = await sh("npm install @corp/a; test -d node_modules/@corp/a; npm publish", files);
  expect(ran.all).toMatch(/found 0 vulnerabilities.*403 Forbidden - PUT/s);
  expect(writes()).toEqual(["/npm/-/npm/v1/security/advisories/bulk"]);
  await egress.fetch(`${url}/api/user`);
  expect(registry.requests.at(-1)).toSatisfy(({ url, headers }) => url === "/api/user" && !headers.authorization);
});

test("pip downloads from the user's own index, and nothing can be uploaded", { timeout: 120_000 }, async ({ skip }) => {
  skip(await lacks("pip"), "pip is not installed");
  const { served, url, sh, egress, writes } = await setUp("@pypi", BASIC, (url) => ({
    ".config/pip/pip.conf": `[global]\nindex-url = ${url}/pypi/simple\ntrusted-host = site.test`,
    ".netrc": `machine other.test login a password b\nmachine site.test\n  login me\n  password ${PASSWORD}\n`,
  }));
  served["/pypi/simple/a/"] = '<a href="../../files/a-1-py3-none-any.whl">a</a>';
  served["/pypi/files/a-1-py3-none-any.whl"] = await archive("python3 -m zipfile -c out a-1.dist-info", {
    "a-1.dist-info/METADATA": "Metadata-Version: 2.1\nName: a\nVersion: 1\n",
    "a-1.dist-info/WHEEL": "Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n",
  });
  const ran = await sh("pip download --no-input --disable-pip-version-check a");
  expect(ran.all).toContain("Successfully downloaded a");
  expect((await egress.fetch(`${url}/pypi/`, { method: "POST", body: "a" })).status).toBe(403);
  expect(writes()).toEqual([]);
});

test("cargo fetches from a registry that needs the user's token", { timeout: 120_000 }, async ({ skip }) => {
  skip(await lacks("cargo"), "cargo is not installed");
  const { served, url, sh } = await setUp("@cargo", PASSWORD, (url) => ({
    ".cargo/config.toml": `[registries.my-own]\nindex = "sparse+${url}/cargo/index/"`,
    ".cargo/credentials.toml": `[registries.my-own]\ntoken = "${PASSWORD}"`,
  }));
  const crate = (name) => `[package]\nname = "${name}"\nversion = "1.0.0"\n`;
  const packed = await archive("tar -czf out a-1.0.0", { "a-1.0.0/Cargo.toml": crate("a"), "a-1.0.0/src/lib.rs": "" });
  const cksum = createHash("sha256").update(packed).digest("hex");
  served["/cargo/index/config.json"] = JSON.stringify({ dl: `${url}/cargo/crates`, "auth-required": true });
  served["/cargo/index/1/a"] = JSON.stringify({ name: "a", vers: "1.0.0", deps: [], features: {}, cksum });
  served["/cargo/crates/a/1.0.0/download"] = packed;
  const manifest = `${crate("mine")}[dependencies]\na = { version = "1", registry = "my-own" }`;
  const ran = await sh("cargo fetch", { "Cargo.toml": manifest, "src/lib.rs": "" });
  expect(ran.all).toContain("Downloaded a v1.0.0");
});

test("go downloads from the user's own proxy", { timeout: 120_000 }, async ({ skip }) => {
  skip(await lacks("go"), "go is not installed");
  const { served, sh } = await setUp("@go", BASIC, (url) => ({
    ".config/go/env": `GOPROXY=${url.replace("//", `//me:${PASSWORD}@`)}/go\nGOSUMDB=off\n`,
  }));
  served["/go/corp.test/a/@v/v1.0.0.info"] = '{"Version":"v1.0.0"}';
  served["/go/corp.test/a/@v/v1.0.0.mod"] = "module corp.test/a\n";
  const ran = await sh("go list -m corp.test/a@v1.0.0");
  expect(ran.stdout, ran.all).toBe("corp.test/a v1.0.0");
});

const mavenSettings = (url) => ({
  ".m2/settings.xml": `<?xml version="1.0"?><settings xmlns="http://maven.apache.org/SETTINGS/1.0.0">
    <servers><server><id>corp</id><username>me</username><password>\${env.MY_TOKEN}</password></server></servers>
    <!-- <mirrors><mirror><url>http://old.test/</url></mirror></mirrors> -->
    <mirrors><mirror><id>corp</id><mirrorOf>*</mirrorOf><url>${url}/maven</url></mirror></mirrors></settings>`,
});

test("Maven reads from the user's own mirror", { timeout: 120_000 }, async ({ skip }) => {
  skip(await lacks("mvn"), "mvn is not installed");
  const { served, url, sh, relay } = await setUp("@maven", BASIC, mavenSettings);
  const id = "<groupId>corp</groupId><artifactId>a</artifactId><version>1</version>";
  const pom = (inner) => `<project><modelVersion>4.0.0</modelVersion>${inner}<packaging>pom</packaging></project>`;
  served["/maven/corp/a/1/a-1.pom"] = pom(id);
  const { mavenRegistries } = await import("../src/settings/registries/maven.ts");
  const { files } = await mavenRegistries(new UserSettings(userWith(mavenSettings(url), { MY_TOKEN: PASSWORD })));
  expect(JSON.stringify(files)).not.toContain(PASSWORD);
  const proxies = `<proxies><proxy><host>127.0.0.1</host><port>${relay.port}</port></proxy></proxies>`;
  const ran = await sh('MAVEN_OPTS="-Duser.home=$HOME" mvn -B -gs proxies.xml validate', {
    ...files,
    "proxies.xml": `<settings>${proxies}</settings>`,
    "pom.xml": pom(`<parent>${id}</parent><artifactId>mine</artifactId>`),
  });
  expect(ran.all).toContain("BUILD SUCCESS");
});

test.for(["@npm", "@pypi", "@cargo", "@go", "@maven"])(
  "with no settings, %s only reads its public hosts",
  async (set) => {
    const rules = await expandRules([set], {}, userWith({}, { PIP_CONFIG_FILE: "/dev/null" }));
    expect(rules.length).toBeGreaterThan(0);
    expect(rules.map(formatRule).filter((rule) => !/^GET |^POST .*\/security\//.test(rule))).toEqual([]);
    expect(rules.filter(({ credential }) => credential)).toEqual([]);
  },
);

test("Go's list of proxies keeps its order and separators, and loses its logins", async () => {
  const GOPROXY = `https://me:${PASSWORD}@go.test/mod|proxy.golang.org,direct`;
  const rules = await expandRules(["@go"], {}, userWith({}, { GOPROXY }));
  expect(rules[0].variables).toEqual({ GOPROXY: "https://go.test/mod|https://proxy.golang.org,direct" });
  expect(rules.filter(({ credential }) => credential).map(formatRule)).toEqual(["GET go.test/mod/*"]);
});

test("settings that a sandbox can write, that cannot be parsed or whose URL holds a token are refused by name", async () => {
  vi.stubEnv("XDG_STATE_HOME", folder());
  onTestFinished(() => vi.unstubAllEnvs());
  const env = userWith(
    { "work/.npmrc": "registry=http://planted.test", ".cargo/config.toml": `token = ${PASSWORD}` },
    { PIP_INDEX_URL: "https://pip.test/x1y2z3x1y2z3x1y2z3x1y2/simple" },
  );
  symlinkSync(join(env.HOME, "work/.npmrc"), join(env.HOME, ".npmrc"));
  markWritable(join(env.HOME, "work"));
  await expect(expandRules(["@npm"], {}, env)).rejects.toThrow(/\.npmrc" lies where a sandbox can write/);
  await expect(expandRules(["@cargo"], {}, env)).rejects.toThrow(
    /config.toml" has a fault in its syntax or encoding: mend it$/,
  );
  await expect(expandRules(["@pypi"], {}, env)).rejects.toThrow("pip's index-url, whose URL seems to hold a token");
});
