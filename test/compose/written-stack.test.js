import { existsSync, mkdirSync, readFileSync, symlinkSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { rootCertificates } from "node:tls";
import { load } from "js-yaml";
import { expect, test } from "vitest";
import { postern } from "../rig/programs.js";
import { until } from "../rig/scratch.js";
import { skipAll, testCleanup } from "../rig/suites.js";
import { KEY } from "../run/project.js";
import { noCompose } from "./stack.js";
import { newUser } from "./written.js";

skipAll(noCompose());

test("two projects' stacks run side by side, commit as the user, and say refusals in words", async () => {
  const planted = "services: [not, a, stack]\n";
  const files = { ".env": "COMPOSE_FILE=compose.yaml\n", "compose.yaml": planted, "compose.override.yaml": planted };
  const [one, other] = [await newUser(testCleanup(), files), await newUser(testCleanup())];
  const script = `echo "home=$HOME hidden=$(cat .env)"; touch up; until [ -e go ]; do sleep 0.1; done
    git commit -q --allow-empty -m inside; curl -s http://refused.test/ http://refused.test/ >/dev/null; exit 7`;
  const first = (await one.stack(["--hide", ".env", "--", "sh", "-c", script])).start();
  await Promise.race([until(() => existsSync(join(one.tree, "up"))), first]);

  const curl = ["curl", "-s", "http://refused.test/"];
  const second = await (await other.stack(["--", ...curl])).start({ POSTERN_LOG_FORMAT: "json" });
  expect(second.all).toMatch(/"event":"refused".*refused\.test/);
  writeFileSync(join(one.tree, "go"), "");

  const { exitCode, all } = await first;
  expect(exitCode, all).toBe(7);
  expect(all).toContain("home=/home/user hidden=\n");
  expect(all.match(/refused refused\.test: .*--allow refused\.test/g)).toHaveLength(1);
  expect(all).not.toContain('"event"');
  expect((await one.sh("git log -1 --format='%s by %an <%ae>'")).stdout).toBe(
    "inside by Test $USER <test@example.test>",
  );
}, 180_000);

test("a stack hides what the project has saved", async () => {
  const user = await newUser(testCleanup(), { ".env": "private" });
  const env = { XDG_CONFIG_HOME: join(user.dir, "config"), XDG_STATE_HOME: join(user.dir, "state") };
  expect((await postern(["run", "--save", "--hide", ".env*"], { cwd: user.tree, env })).exitCode).toBe(0);
  const stack = await user.stack(["--", "sh", "-c", 'echo "hidden=$(cat .env)"'], { env });
  const { exitCode, all } = await stack.start();
  expect(exitCode, all).toBe(0);
  expect(all).toContain("hidden=\n");
}, 180_000);

test("a service carries the user's config, names only its own key, and gives the application the mailbox alone", async () => {
  const user = await newUser(testCleanup());
  const [config, out] = [join(user.dir, "config.json"), join(user.dir, "out")];
  writeFileSync(config, JSON.stringify({ hide: ["secrets"], proxy: { allow: ["example.test"] } }));
  mkdirSync(out);
  writeFileSync(join(out, ".env"), "MINE=1");
  const flags = ["--service", "--app", "mine", "--route", "openai", "--config", config, "--out", out];
  await user.write(flags);
  const stack = await user.stack([...flags, "--limit", "memoryBytes=1GiB"], { env: { OPENAI_API_KEY: KEY } });
  const text = readFileSync(join(out, "compose.yaml"), "utf8");
  const { watcher, egress, app } = load(text).services;

  expect((await stack.compose("config", "--quiet")).all).toBe("");
  expect(text).not.toContain(KEY);
  expect(readFileSync(join(out, ".env"), "utf8")).toMatch(
    /^MINE=1\nCOMPOSE_PROJECT_NAME=postern-project-\w+-service\n$/,
  );
  expect(JSON.parse(watcher.environment.STACK_CONFIG)).toEqual({ hide: ["secrets"], limits: { memoryBytes: 2 ** 30 } });
  expect(JSON.parse(egress.environment.STACK_CONFIG).proxy.allow).toEqual(["example.test"]);
  expect(Object.keys(egress.environment).filter((name) => name.endsWith("_KEY"))).toEqual(["OPENAI_API_KEY"]);
  expect([app.volumes, app.environment, egress.volumes]).toEqual([
    ["mailbox:/run/memory"],
    undefined,
    ["proxy:/run/egress", "usage:/var/lib/postern"],
  ]);
});

test("a CA file of the config is mounted for the proxy, unless a sandbox could replace it", async () => {
  const user = await newUser(testCleanup(), { "ca.pem": rootCertificates[0] });
  const [config, file] = [join(user.dir, "config.json"), join(user.dir, "ca.pem")];
  writeFileSync(file, rootCertificates[0]);
  writeFileSync(config, JSON.stringify({ proxy: { ca: ["project/ca.pem"] } }));
  expect((await user.write(["--config", config])).stderr).toMatch(/the CA file .* a sandbox can read and write/);
  writeFileSync(config, JSON.stringify({ proxy: { ca: ["ca.pem"] } }));
  const { folder } = await user.stack(["--config", config]);
  const { egress } = load(readFileSync(join(folder, "compose.yaml"), "utf8")).services;
  expect(JSON.parse(egress.environment.STACK_CONFIG).proxy.ca).toEqual([file]);
  expect(egress.volumes).toContainEqual({ type: "bind", source: file, target: file, read_only: true });
});

test("what cannot work is refused with its cause, and nothing is written", async () => {
  const user = await newUser(testCleanup(), { "postern.json": "{}" });
  symlinkSync(user.tree, join(user.dir, "link"));
  writeFileSync(join(user.dir, "compose.yaml"), "services: {}\n");
  const cases = [
    [["--out", "stack"], "a sandbox could add a compose.override.yaml"],
    [["--out", "../link/stack"], "a sandbox could add a compose.override.yaml"],
    [["--out", ".."], "was not written by Postern"],
    [["--config", "postern.json"], "is in the work tree"],
    [["--allow", "not a rule"], "is not valid"],
    [["--hide", "../up"], "inside the work tree"],
    [["--agent", "nobody"], "there is no agent"],
    [["--service", "--", "make"], "leave out the command"],
  ];
  for (const [args, cause] of cases) {
    expect(await user.write(args)).toMatchObject({ exitCode: 125, stdout: "", stderr: expect.stringContaining(cause) });
  }
  expect([join(user.tree, "stack"), join(user.dir, "state/postern/stacks")].filter(existsSync)).toEqual([]);
  expect(readFileSync(join(user.dir, "compose.yaml"), "utf8")).toBe("services: {}\n");
});
