import { mkdirSync, writeFileSync } from "node:fs";
import { dirname, join } from "node:path";
import { expect, onTestFinished, test, vi } from "vitest";
import { Cleanup, scratch } from "../../../test/rig/scratch.js";
import { describePlan } from "../src/describe.ts";
import { planFromOptions, resolvePlan, sourceOf } from "../src/plan.ts";
import { checkNotHidden, resolveProfiles } from "../src/profiles.ts";
import { prepareSave, unsetSaved } from "../src/saved/edit.ts";
import { readSaved, savedPlace, writeSaved } from "../src/saved/file.ts";
import { flagKey, ROWS } from "../src/table.ts";

/** A repository, and a config folder beside it. */
function newProject({ config, saved, files = [] } = {}) {
  const cleanup = new Cleanup();
  onTestFinished(() => cleanup.run());
  const dir = scratch(cleanup);
  const write = (path, text = "") => {
    mkdirSync(dirname(join(dir, path)), { recursive: true });
    writeFileSync(join(dir, path), text);
    return join(dir, path);
  };
  const XDG_CONFIG_HOME = join(dir, "config");
  vi.stubEnv("XDG_CONFIG_HOME", XDG_CONFIG_HOME);
  onTestFinished(() => vi.unstubAllEnvs());
  const workspace = join(dir, "work");
  for (const file of [".git/HEAD", ...files]) write(`work/${file}`);
  if (config) write("config/postern/config.json", typeof config === "string" ? config : JSON.stringify(config));
  if (saved) writeSaved(savedPlace(workspace), saved);
  const notices = [];
  const plan = (command, flags = {}, env = {}) =>
    resolvePlan(
      command,
      { workspace, ...flags },
      { env: { XDG_CONFIG_HOME, ...env }, notice: (line) => notices.push(line) },
    );
  return { dir, workspace, write, plan, notices };
}

test("no two settings have the same flag, and each flag has a command", () => {
  const flagged = ROWS.filter(([, { flag }]) => flag);
  expect(new Set(flagged.map(([name, row]) => flagKey(name, row))).size).toBe(flagged.length);
  expect(flagged.filter(([, { commands }]) => !commands?.length)).toEqual([]);
});

test("a flag outranks a variable, which outranks what is saved, which outranks the config", () => {
  const { plan } = newProject({ config: { image: "config" }, saved: { image: "saved" } });
  const variable = { POSTERN_IMAGE: "variable" };
  const plans = [
    plan("run", { image: "flag" }, variable),
    plan("run", {}, variable),
    plan("run"),
    plan("run", { saved: false }),
  ];
  expect(plans.map((one) => [one.image, sourceOf(one, "image")])).toEqual([
    ["flag", "flag"],
    ["variable", "POSTERN_IMAGE"],
    ["saved", "saved"],
    ["config", "config"],
  ]);
  expect(sourceOf(plans[0], "runner")).toBe("default");
});

test("lists and limits add up, and each part knows its source", () => {
  const config = { proxy: { allow: ["a.test"] }, limits: { cpus: 1, homes: 3 } };
  const project = newProject({ config, saved: { allow: ["b.test"], limit: ["cpus=2", "memoryBytes=1GiB"] } });
  const plan = project.plan("run", { allow: ["e.test"] }, { POSTERN_ALLOW: "c.test d.test", POSTERN_LIMIT_CPUS: "3" });
  expect(plan.allow).toEqual(["a.test", "b.test", "c.test", "d.test", "e.test"]);
  expect(plan.limits).toEqual({ cpus: 3, homes: 3, memoryBytes: 2 ** 30 });
  expect([sourceOf(plan, "allow", "b.test"), sourceOf(plan, "limits", "homes")]).toEqual(["saved", "config"]);
  expect(project.notices).toEqual(["using the saved --limit memoryBytes=1GiB --allow b.test"]);
});

test("a plan is frozen throughout, and is the same after a trip through JSON", () => {
  const plan = newProject({ config: '{"env": {"__proto__": "x"}, "profiles": {"a": {}}}' }).plan("run");
  expect(() => plan.profiles.a.hide.push("x")).toThrow(TypeError);
  expect(JSON.parse(JSON.stringify(plan))).toEqual(plan);
  expect(Object.entries(plan.env)).toEqual([["__proto__", "x"]]);
});

test("the config may have comments and trailing commas, and its paths start at its folder", () => {
  const config =
    '// mine\n{ "root": "r", /* keys */ "proxy": { "ca": ["c.pem",], "routes": { "a": { "keyFile": "k" } } },\n}';
  const { plan, dir } = newProject({ config });
  const [root, ca, keyFile] = ["r", "c.pem", "k"].map((name) => join(dir, "config/postern", name));
  expect(plan("run")).toMatchObject({ root, ca: [ca], routes: { a: { keyFile } } });
});

test("POSTERN_HIDE splits at commas, but not within braces or at spaces", () => {
  const { hide } = newProject().plan("watch", {}, { POSTERN_HIDE: "*.{key,pem}, my notes," });
  expect(hide).toEqual(["*.{key,pem}", "my notes"]);
});

test("POSTERN_SHOW splits at commas and spaces, but not within braces", () => {
  const { show } = newProject().plan("watch", {}, { POSTERN_SHOW: "*.{key,pem}, .env STRIPE_KEY" });
  expect(show).toEqual(["*.{key,pem}", ".env", "STRIPE_KEY"]);
});

test("a host's file is refused as an origin where the profile's own work tree hides it", () => {
  const { write, workspace, dir, plan } = newProject();
  const profiles = { other: { workspace: join(dir, "other"), hide: ["b.png"] } };
  const config = write("other.json", JSON.stringify({ hide: ["Private", "*.gif", "!ok.gif"], profiles }));
  write("other/b.png");
  const resolved = resolveProfiles(plan("watch", { config }), { workspace });
  const check = (profile, path) => () => checkNotHidden(resolved.get(profile), `${dir}/${path}`);
  for (const path of ["work/Private/a.png", "work/private/a.png", "work/x/../a.gif"]) {
    expect(check("", path), path).toThrow("hide covers");
  }
  for (const path of ["work/ok.gif", "work/b.png", "work2/a.gif", "a.gif"]) expect(check("", path), path).not.toThrow();
  expect(check("other", "other/b.png")).toThrow("hide covers");
  expect(check("other", "work/b.png")).not.toThrow();
});

test.for([
  [{}, { POSTERN_KEEP: "maybe" }, 'POSTERN_KEEP is "maybe"'],
  [{}, { POSTERN_LIMIT_CPUS: "many" }, "POSTERN_LIMIT_CPUS: limits.cpus must be a number"],
  [{ limit: ["cpus"] }, {}, "use NAME=VALUE"],
  [{ addHost: ["shop.test:10.0.0.1"] }, {}, "must be a host's name alone"],
  [{ config: "/" }, {}, "is a folder"],
])("the flags %j with the variables %j are refused: %s", ([flags, env, fault]) => {
  expect(() => newProject().plan("watch", flags, env)).toThrow(fault);
});

test("a proxy reads only a config that is named, and only its own keys there", () => {
  const { plan, write } = newProject({
    config: { proxy: { allow: ["usual.test"] } },
    saved: { allow: ["saved.test"] },
  });
  expect(plan("egress", {}, { POSTERN_WARM: "some" }).allow).toEqual([]);
  const config = write(
    "other.json",
    '{"image": 1, "proxy": {"allow": ["a.test"]}, "profiles": {"p": {"allow": ["b.test"], "x": 1}}}',
  );
  expect(plan("egress", { config })).toMatchObject({ allow: ["a.test"], profiles: { p: { allow: ["b.test"] } } });
});

const SAVED = {
  hide: [".env*"],
  limit: ["cpus=1"],
  addHost: ["shop.test"],
  temporaryHome: true,
  allow: ["a.test"],
  agent: "claude",
  runner: "local",
  env: ["A=1"],
};
const SANDBOX = { hide: [".env*"], limits: { cpus: 1 }, hosts: ["shop.test"], temporaryHome: true };

test.for([
  ["watch", []],
  ["doctor", []],
  ["compose", ["a.test"]],
])("what is saved about the sandbox holds for %s, and what is saved about the run does not", ([command, allow]) => {
  const plan = newProject({ saved: SAVED }).plan(command);
  expect(plan).toMatchObject({ ...SANDBOX, allow, runner: "docker", variables: [] });
  expect(plan.agent).toBeUndefined();
});

test("it holds for a watcher in a program, and for one whose config names the work tree", () => {
  const { workspace, write, plan } = newProject({ saved: SAVED });
  const config = write("other.json", JSON.stringify({ workspace }));
  expect(planFromOptions({ workspace })).toMatchObject(SANDBOX);
  expect(planFromOptions({ config })).toMatchObject(SANDBOX);
  expect(plan("watch", { workspace: undefined, config })).toMatchObject(SANDBOX);
  expect(planFromOptions({ workspace, saved: false }).hide).toEqual([]);
});

test("the local runner is refused for a project that hides something", () => {
  const { workspace } = newProject({ saved: { hide: [".env"] } });
  expect(() => planFromOptions({ workspace, runner: "local" })).toThrow(/saved --hide \.env.*saved: false/);
});

test("a saved config and profile hold for a watcher's every request", () => {
  const { write, workspace, plan } = newProject();
  const profiles = { strict: { hide: ["keys"], readOnlyWorkspace: true }, other: {} };
  const config = write("strict.json", JSON.stringify({ profiles }));
  writeSaved(savedPlace(workspace), { config, profile: "strict" });
  for (const profile of resolveProfiles(plan("watch"), {}).values()) {
    expect(profile).toMatchObject({ hide: ["keys"], readOnlyWorkspace: true });
  }
  expect(plan("log").configFile).toBe(config);
  expect(() => plan("watch", { config: write("empty.json", "{}") })).toThrow('saved --profile "strict"');
});

test("a profile with a work tree of its own hides what is saved for that one", () => {
  const { write, workspace, dir, plan } = newProject({ saved: { hide: [".env"] } });
  const config = write("other/config.json", JSON.stringify({ profiles: { shop: { workspace } } }));
  expect(plan("watch", { workspace: join(dir, "other"), config }).profiles.shop.hide).toEqual([".env"]);
});

test("a watcher on the user's config folder hides the saved files", () => {
  const { dir, plan } = newProject();
  expect(plan("watch", { workspace: join(dir, "config") }).hide).toEqual(["postern/projects"]);
});

test.for([
  [["secret.txt", ".env*", "!.env.example"], undefined],
  [["secrets.txt"], `"secrets.txt" matches nothing in the work tree: check its spelling, or write '**/secrets.txt'`],
  [["keys/*.key"], '"keys/*.key" matches nothing'],
  [[".env*", "!.env.sample"], '"!.env.sample" matches nothing'],
  [["!.env.example", ".env*"], "put it after the entry that hides it"],
  [["keys", "!keys/a.pub"], "hide 'keys/*' in place of its folder"],
])("typing the entries %j says: %s", ([hide, said]) => {
  const files = ["secret.txt", ".env", ".env.example", "keys/a.pub"];
  const { plan, notices } = newProject({ files, config: { hide: ["in-other-projects"] } });
  plan("run", { hide });
  expect(notices).toEqual(said ? [expect.stringContaining(said)] : []);
});

test("what is saved in a subfolder is kept from the project's top, and is unset by the name that is shown", () => {
  const { workspace, plan } = newProject({ files: ["web/.env"] });
  const flags = { workspace: join(workspace, "web"), hide: [".env*", "!.env.example"], addHost: ["shop.test"] };
  prepareSave(flags, () => undefined)();
  expect(readSaved(savedPlace(workspace)).hide).toEqual(["web/.env*", "!web/.env.example"]);
  expect(plan("run", { workspace: flags.workspace }).hide).toEqual(flags.hide);
  expect(describePlan(plan("config"), false)).toContainEqual({ name: "hosts", value: "shop.test", source: "saved" });
  expect(Object.keys(unsetSaved("hosts", [], workspace))).toEqual(["hide"]);
});
