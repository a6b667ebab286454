import { execFileSync } from "node:child_process";
import { copyFileSync, symlinkSync, writeFileSync } from "node:fs";
import { dirname, join } from "node:path";
import { expect, onTestFinished, test, vi } from "vitest";
import { markWritable } from "../../system/src/writable-folders.ts";
import { formatRule } from "../src/policy/rules.ts";
import { certificate, file, folder, KEY, loadSettings } from "./rig.js";

const config = (proxy) => file(JSON.stringify({ proxy }));

test("rules add up, and a flag's route wins over the variable's and the config's", async () => {
  const upstream = "http://config.test";
  const path = config({
    allow: ["a.test"],
    routes: { anthropic: { upstream }, openai: { upstream }, gemini: { upstream } },
  });
  const route = "openai=http://env.test gemini=http://env.test";
  const env = { POSTERN_CONFIG: path, POSTERN_ALLOW: "b.test, c.test", POSTERN_ROUTE: route };
  const { rules, routes } = await loadSettings({ allow: ["d.test"], route: ["gemini=http://flag.test"] }, env);
  expect(rules.map(formatRule)).toEqual(["a.test", "b.test", "c.test", "d.test"]);
  expect(routes.map((each) => each.upstream)).toEqual([upstream, "http://env.test", "http://flag.test"]);
});

test("~ is the user's home in the config's paths, in variables and in flags", async () => {
  const home = folder();
  vi.stubEnv("HOME", home);
  onTestFinished(() => vi.unstubAllEnvs());
  writeFileSync(join(home, "key"), KEY);
  for (const name of ["ca.pem", "other.pem"]) copyFileSync(certificate().caFile, join(home, name));
  copyFileSync(config({ routes: { openai: { keyFile: "~/key" } }, ca: ["~/ca.pem"] }), join(home, "config.json"));
  const env = { POSTERN_CONFIG: "~/config.json", GEMINI_API_KEY_FILE: "~/key" };
  const { routes, ca } = await loadSettings({ ca: ["~/other.pem"], only: ["gemini"] }, env);
  expect(routes.map(({ key }) => key)).toEqual([KEY, KEY]);
  expect(ca).toHaveLength(2);
});

test("a key or CA file that a sandbox could have swapped is read through no link, and is no FIFO", async () => {
  const tree = folder();
  vi.stubEnv("XDG_STATE_HOME", folder());
  onTestFinished(() => vi.unstubAllEnvs());
  markWritable(tree);
  symlinkSync(file(KEY), join(tree, "link"));
  symlinkSync(dirname(file(KEY)), join(tree, "folder"));
  execFileSync("mkfifo", [join(tree, "fifo")]);
  for (const path of ["link", "folder/file", "fifo"].map((name) => join(tree, name))) {
    await expect(loadSettings({}, { OPENAI_API_KEY_FILE: path })).rejects.toThrow(/_FILE .*(link|plain file)/);
    await expect(loadSettings({ ca: [path] }, {})).rejects.toThrow(/the CA file .*" .*(link|plain file)/);
    expect((await loadSettings({}, { NODE_EXTRA_CA_CERTS: path })).ca).toEqual([]);
  }
  writeFileSync(join(tree, "key"), KEY);
  const { routes } = await loadSettings({ only: ["openai"] }, { OPENAI_API_KEY_FILE: join(tree, "key") });
  expect(routes).toMatchObject([{ key: KEY }]);
});

test("empty variables mean none", async () => {
  const names = "POSTERN_CONFIG POSTERN_ALLOW POSTERN_ROUTE HTTPS_PROXY OPENAI_API_KEY OPENAI_API_KEY_FILE".split(" ");
  expect(await loadSettings({}, Object.fromEntries(names.map((name) => [name, ""])))).toEqual(
    await loadSettings({}, {}),
  );
});

test("NODE_EXTRA_CA_CERTS adds to --ca, and is passed over when Node would pass it over", async () => {
  const { caFile } = certificate();
  const count = async (path) => (await loadSettings({ ca: [caFile] }, { NODE_EXTRA_CA_CERTS: path })).ca.length;
  expect([await count(caFile), await count(file("")), await count(join(folder(), "none"))]).toEqual([2, 1, 1]);
});

test("a UTF-16 config is read, its other keys are ignored, and its paths start in its folder", async () => {
  const text = '\ufeff{\r\n"image": 1, "proxy": {"routes": {"openai": {"keyFile": "key"}}}}';
  const path = file(Buffer.from(text, "utf16le"));
  writeFileSync(join(dirname(path), "key"), `\ufeff${KEY}\r\n`);
  const env = { OPENAI_API_KEY: "loses", GEMINI_API_KEY_FILE: file("from-file\n") };
  const { routes } = await loadSettings({ config: path }, env);
  expect(routes.map((route) => route.key)).toEqual([undefined, KEY, "from-file"]);
});

test.each([
  [() => [{ config: config({ alow: [] }) }], 'unknown setting "proxy.alow"'],
  [() => [{ config: config({ allow: ["a.test", "b:c"] }) }], 'the rule "b:c" is not valid'],
  [() => [{ config: config({ limits: { connections: 0 } }) }], "proxy.limits.connections must be at least 1"],
  [() => [{ config: config({ routes: { own: {} } }) }], "proxy.routes.own.upstream is required"],
  [() => [{ config: config({ routes: { Own: {} } }) }], "proxy.routes.Own must be named"],
  [() => [{ config: config({ routes: { openai: { keyVariable: "sk-secret" } } }) }], "not the key itself"],
  [() => [{ config: file("{,}") }], "is not valid JSON"],
  [() => [{ config: folder() }], "is a folder"],
  [() => [{ config: join(folder(), "none") }], "does not exist"],
  [() => [{ route: ["antropic=http://a.test"] }], 'there is no route "antropic"'],
  [() => [{ route: ["https://a.test"] }], "write NAME=URL"],
  [() => [{ route: ["opnai"] }], 'there is no route "opnai"'],
  [
    () => [{ config: config({ routes: { own: { upstream: "https://me:secret@a.test" } } }) }],
    "proxy.routes.own.upstream must be",
  ],
  [() => [{ route: ["openai=https://me:secret@a.test"] }], "no credentials"],
  [() => [{ route: ["openai=https://a.test/?key=secret"] }], "no credentials, query"],
  [() => [{ ca: [file("text")] }], "holds no certificate"],
  [() => [{ ca: [file("-----BEGIN CERTIFICATE-----\nAAAA\n-----END CERTIFICATE-----")] }], "damaged"],
  [() => [{ upstreamProxy: "ftp://me:secret@a.test" }], "--upstream-proxy or proxy.upstreamProxy is not"],
  [() => [{}, { OPENAI_API_KEY: "secret\nsecret" }], "OPENAI_API_KEY does not hold a key"],
  [() => [{}, { OPENAI_API_KEY_FILE: "sk-secret" }], "OPENAI_API_KEY_FILE does not exist"],
])("a bad setting is named, and no secret is repeated (%#)", async (given, message) => {
  const [flags, env = {}] = given();
  const error = await loadSettings(flags, env).catch((thrown) => thrown);
  expect(error.code).toBe("invalid_config");
  expect(error.message).toMatch(message);
  expect(error.message).not.toContain("secret");
});
