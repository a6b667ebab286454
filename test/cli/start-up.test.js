import { chmodSync, chownSync, mkdirSync, readFileSync, symlinkSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { describe, expect, test } from "vitest";
import { docker, noDocker } from "../rig/engines.js";
import * as nonRoot from "../rig/platforms/non-root.js";
import { postern, REPOSITORY } from "../rig/programs.js";
import { newSite, skipAll } from "../rig/suites.js";

async function refusal(site, flags, config) {
  const watcher = site.spawnWatcher(flags, config);
  expect(await watcher.ended).toBe(125);
  return watcher.log;
}

test("--version is the package's, and every command's help has examples", async () => {
  const { version } = JSON.parse(readFileSync(join(REPOSITORY, "package.json"), "utf8"));
  expect((await postern(["--version"])).stdout).toBe(`${version}\n`);
  const commands = (await postern(["--help"])).stdout.match(/^ {2}(?!postern|help)[a-z]+/gm).map((name) => name.trim());
  expect(commands).toEqual(expect.arrayContaining(["watch", "launch", "done", "ping", "ps", "cancel", "image"]));
  for (const name of commands)
    expect((await postern([name, "--help"])).stdout).toMatch(/Examples:\n.*postern|Examples:\n.*\n.*postern/);
});

test.for([
  [["launch"], "nothing to run"],
  [["launch", "--timeout", "soon", "true"], "--timeout"],
  [["launch", "-e", "NOT_SET_ANYWHERE", "true"], "NOT_SET_ANYWHERE"],
  [["launch", "-t", "--plain", "true"], "--plain"],
  [["done", "256"], "0 to 255"],
  [["lanch"], "Did you mean launch"],
  [["watch", "--workspace", "/"], "mailbox is not set"],
])("postern %j exits 125 and names the fault", async ([args, fault]) => {
  expect(await postern(args)).toMatchObject({ exitCode: 125, stdout: "", stderr: expect.stringContaining(fault) });
});

test.for([
  [["--concurrency", "0"], {}, "concurrency must be at least 1"],
  [["--runner", "vm"], {}, "runner must be"],
  [["--limit", "memory=1"], {}, 'unknown setting "limits.memory"'],
  [["--limit", "memoryBytes=lots"], {}, "limits.memoryBytes must be a number of bytes"],
  [["--workspace", "/no/such"], {}, "workspace"],
  [["--config", "/no/such.json"], {}, "does not exist"],
  [["--hide", "../x"], {}, "hide"],
  [["--hide", ".env"], {}, "hide needs a container"],
  [[], { imag: "x" }, 'unknown setting "imag"'],
  [[], { version: 2 }, "newer Postern"],
  [[], { profiles: { a: { privileged: true } } }, '"profiles.a.privileged"'],
  [[], { profiles: { a: { mounts: [{ source: "state", target: "/x" }] } } }, "overlaps state"],
  [[], { profiles: { a: { mounts: [{ source: "/usr", target: "/work" }] } } }, "overlaps /work"],
])("flags %j with config %j stop the watcher at start", async ([flags, config, fault]) => {
  expect(await refusal(await newSite(), flags, config)).toContain(fault);
});

test("a bad variable is named", async () => {
  const site = await newSite();
  site.env.POSTERN_WARM = "some";
  expect(await refusal(site)).toContain("POSTERN_WARM: warm must be a number");
});

test("folders that overlap, or are reached through each other, are refused", async () => {
  const site = await newSite();
  expect(await refusal(site, ["--mailbox", join(site.workspace, "box")])).toMatch(/mailbox .* overlaps workspace/);
  expect(await refusal(site, ["--egress", join(site.mailbox, "proxy")])).toMatch(/mailbox .* overlaps egress/);
  mkdirSync(join(site.dir, "elsewhere"));
  symlinkSync(join(site.dir, "elsewhere"), join(site.workspace, "link"));
  expect(await refusal(site, ["--state", join(site.workspace, "link")])).toContain("through a link in workspace");
});

test("a sticky mailbox of another user's is refused", async ({ skip }) => {
  const reason = nonRoot.skip();
  skip(Boolean(reason), reason);
  const site = await newSite("non-root");
  chownSync(site.mailbox, 0, 0);
  chmodSync(site.mailbox, 0o1777);
  expect(await refusal(site)).toContain("chmod -t");
});

test("the user's config folder is read, and no config in the work tree is", async () => {
  const site = await newSite();
  mkdirSync(join(site.dir, "xdg/postern"), { recursive: true });
  writeFileSync(join(site.dir, "xdg/postern/config.json"), '{"runner": "local", "limits": {"homes": 11}}');
  for (const name of ["config.json", "postern.json"]) writeFileSync(join(site.workspace, name), "not even JSON");
  const env = { XDG_CONFIG_HOME: join(site.dir, "xdg"), XDG_STATE_HOME: join(site.dir, "xdg-state") };
  const watcher = postern(["watch", "--mailbox", site.mailbox, "--workspace", "."], { env, cwd: site.workspace });
  const ping = await site.cli(["ping", "--json"]);
  await site.cli(["done"]);
  expect(JSON.parse(ping.stdout)).toMatchObject({ runner: "local", limits: { homes: 11 } });
  expect((await watcher).exitCode).toBe(0);
});

describe("finding the engine", () => {
  skipAll(noDocker());

  test("a selected context is used when DOCKER_HOST is unset, and DOCKER_HOST outranks it", async () => {
    const site = await newSite("docker");
    const url = await docker(["context", "inspect", "--format", "{{.Endpoints.docker.Host}}"]);
    // The context names the engine by a path of its own, which a watcher that ignored the context would not use.
    symlinkSync(url.replace("unix://", ""), join(site.dir, "context.sock"));
    Object.assign(site.env, { DOCKER_CONFIG: join(site.dir, "docker"), DOCKER_HOST: "", DOCKER_CONTEXT: "" });
    for (const name of ["context", "dead"]) {
      await docker(["context", "create", name, "--docker", `host=unix://${site.dir}/${name}.sock`], site.env);
    }
    await docker(["context", "use", "context"], site.env);
    await site.start();
    expect((await site.launch(["true"])).exitCode).toBe(0);
    await site.watcher.stop();
    await docker(["context", "use", "dead"], site.env);
    expect(await refusal(site)).toMatch(/no engine answers at .*dead\.sock.*--runner native/);
    site.env.DOCKER_HOST = url;
    await site.start();
  });

  test("an OCI runtime that the engine lacks is named at start", async () => {
    expect(await refusal(await newSite("docker"), [], { runtime: "no-such" })).toContain('runtime "no-such"');
  });
});
