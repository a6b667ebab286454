import { existsSync, symlinkSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { afterAll, beforeAll, describe, expect, test } from "vitest";
import { docker, noPrivateEngine, privateEngine } from "../rig/engines.js";
import { postern, REPOSITORY } from "../rig/programs.js";
import { Cleanup, scratch } from "../rig/scratch.js";
import { skipAll, testCleanup } from "../rig/suites.js";
import { KEY, NO_KEYS_OR_PROXIES, Project } from "./project.js";
import { publish, SITE_SERVER, serveHere, serveOnEngine } from "./servers.js";

const BUILDER = join(REPOSITORY, "node_modules/@devcontainers/cli/devcontainer.js");

// The test packages take the real images' names, so they get an engine of their own.
describe("an agent's image", () => {
  const reason = noPrivateEngine("dockerd");
  const cleanup = new Cleanup();
  let engine;
  let packages;
  const through = ({ url }) => ({
    ...NO_KEYS_OR_PROXIES,
    ...engine.env,
    npm_execpath: "",
    npm_config_registry: url,
    npm_config_cache: scratch(cleanup),
  });
  skipAll(reason);
  beforeAll(async () => {
    if (reason) return;
    engine = await privateEngine(cleanup, "docker");
    await postern(["image", "--offline"], { env: engine.env, reject: true });
    packages = scratch(cleanup);
    for (const [agent, name] of Object.entries({
      claude: "@anthropic-ai/claude-code",
      codex: "@openai/codex",
      own: "own-agent",
    })) {
      const manifest = { name, bin: { [agent]: "agent" }, scripts: { postinstall: "pwd >installed-in" } };
      await publish(cleanup, packages, manifest, {
        agent: `#!/bin/sh\ncat /usr/local/lib/node_modules/${name}/installed-in`,
      });
    }
  });
  afterAll(() => cleanup.run());

  test("is built in a container that reaches the registry", async () => {
    const registry = await serveOnEngine(testCleanup(), SITE_SERVER, packages, { network: "bridge", env: engine.env });
    const built = await postern(["image", "--agent", "codex"], { env: through(registry) });
    expect(built, built.stderr).toMatchObject({ exitCode: 0, stdout: "postern-agent-codex\n" });
    expect(built.stderr).not.toContain("this machine's npm");
    expect(await docker(["run", "--rm", "postern-agent-codex", "codex"], engine.env)).toContain("@openai/codex");
  });

  test("is built on first use, with this machine's npm if need be, which runs none of its scripts", async () => {
    const registry = await serveHere(testCleanup(), SITE_SERVER, packages);
    const env = { ...through(registry), ANTHROPIC_API_KEY: KEY };
    const flags = ["--agent", "claude", "--route", `anthropic=${registry.url}`];
    const project = new Project(testCleanup());
    const first = await project.run(flags, { env });
    expect(first.stdout, first.stderr).toBe("/usr/local/lib/node_modules/@anthropic-ai/claude-code\n");
    expect(first.stderr).toMatch(/building image postern-agent-claude.*this machine's npm.*is ready/s);
    expect(await project.run(flags, { env })).toMatchObject({
      exitCode: 0,
      stderr: expect.not.stringContaining("building"),
    });
  });

  test("that npm cannot install is named, with the way out", async () => {
    const registry = await serveHere(testCleanup(), SITE_SERVER, packages);
    const built = await postern(["image", "--agent", "gemini", "--offline"], { env: through(registry) });
    expect(built).toMatchObject({
      exitCode: 125,
      stderr: expect.stringMatching(/could not install @google\/gemini-cli.*404/),
    });
  });

  const build = (name, steps) =>
    docker(["build", "--tag", name, "-"], engine.env, { input: `FROM postern-harness\n${steps}`, stdin: "pipe" });

  test("is built on first use for an agent of the config", async () => {
    const registry = await serveHere(testCleanup(), SITE_SERVER, packages);
    const project = new Project(testCleanup());
    const agents = { mine: { npm: "own-agent@1.0.0", command: "own", route: "openai" } };
    const flags = ["--agent", "mine", "--config", project.write("../config.json", JSON.stringify({ agents }))];
    const env = { ...through(registry), OPENAI_API_KEY: KEY };
    const ran = await project.run([...flags, "--route", `openai=${registry.url}`], { env });
    expect(ran.stdout, ran.stderr).toBe("/usr/local/lib/node_modules/own-agent\n");
  });

  test("is built --from one with no Node and another user, with packages, and outlasts a build that fails", async () => {
    const apt = `echo 'echo "$*" >>/asked; [ "$5" != absent ]' >/usr/bin/apt-get && chmod +x /usr/bin/apt-get`;
    await build("no-node", `RUN rm /usr/bin/node /usr/bin/npm && ${apt}\nUSER 1234`);
    const registry = await serveHere(testCleanup(), SITE_SERVER, packages);
    const project = new Project(testCleanup());
    const image = (...flags) =>
      postern(["image", "--agent", "codex", "--offline", ...flags], { env: through(registry), cwd: project.work });
    const built = await image("--from", "no-node", "--apt", "jq, g++", "make=4.3-1");
    expect(built.stdout, built.stderr).toMatch(/^postern-project-work-\w{6}-codex\n$/);
    expect((await image("--from", "no-node", "--apt", "absent")).exitCode).toBe(125);
    expect((await image("--apt", "jq;id")).stderr).toContain("is not a Debian package's name");
    expect((await image("--apt", "jq")).stderr).toContain("name a Debian or Ubuntu image with --from");
    const ran = await project.sh("codex; npm -v; cat /asked", ["--image", built.stdout.trim()], { env: engine.env });
    expect(ran.stdout, ran.stderr).toMatch(/@openai\/codex\n[\d.]+\nupdate.*\ninstall .* jq g\+\+ make=4.3-1 /);
    expect(await docker(["images"], engine.env)).not.toContain("draft");
  });

  test("is built from a devcontainer.json, which gives nothing but the image", async () => {
    const project = new Project(testCleanup());
    project.write(".devcontainer/Dockerfile", "FROM postern-harness\nARG A B\nCOPY tool /\nRUN echo $A $B >/args\n");
    project.write("tool", "from the context\n");
    project.write(
      ".devcontainer/devcontainer.json",
      `\uFEFF// As an editor saves it.\r
      { "build": { "dockerfile": "Dockerfile", "context": "..", "options": ["--tag=unasked"],
          "args": { "A": "given", "B": "\${localEnv:MY_SECRET:default}", } },
        "initializeCommand": "touch ${project.dir}/ran", "privileged": true, "mounts": ["source=${project.dir},target=/host,type=bind"], }`,
    );
    const programs = scratch(testCleanup());
    symlinkSync(BUILDER, join(programs, "devcontainer"));
    const env = { ...engine.env, MY_SECRET: KEY, PATH: `${programs}:${process.env.PATH}` };
    const built = await postern(["image", "--devcontainer", "--tag", "dev:1"], { env, cwd: project.work });
    expect(built, built.stderr).toMatchObject({ exitCode: 0, stdout: "dev:1\n" });
    expect(built.stderr).toMatch(/mounts: mounts\n.*: privileged, build.options\n.*: initializeCommand\n.*MY_SECRET/);
    const ran = await project.sh("cat /args /tool; ls /host", ["--image", "dev:1"], { env });
    expect(ran).toMatchObject({ exitCode: 1, stdout: "given default\nfrom the context\n" });
    expect(existsSync(join(project.dir, "ran"))).toBe(false);
    expect(await docker(["images"], engine.env)).not.toContain("unasked");
  });

  test("is built from a .devcontainer.json with its lock, on the engine of the Docker context", async () => {
    const project = new Project(testCleanup());
    const lock = '{"features": {}}';
    project.write(".devcontainer.json", '{"build": {"dockerfile": "Dockerfile"}}');
    project.write(".devcontainer-lock.json", lock);
    project.write("Dockerfile", "FROM postern-harness\nRUN touch /built\n");
    const programs = scratch(testCleanup());
    const seen = `{ cat .devcontainer/devcontainer-lock.json; echo " $DOCKER_HOST $MY_SECRET"; } >${project.dir}/seen`;
    writeFileSync(join(programs, "devcontainer"), `#!/bin/sh\n${seen}\nexec ${BUILDER} "$@"\n`, { mode: 0o755 });
    const { DOCKER_HOST } = engine.env;
    const config = { DOCKER_CONFIG: scratch(testCleanup()), DOCKER_HOST: "" };
    await docker(["context", "create", "other", "--docker", `host=${DOCKER_HOST}`], config);
    const env = { ...config, DOCKER_CONTEXT: "other", MY_SECRET: KEY, PATH: `${programs}:${process.env.PATH}` };
    const built = await postern(["image", "--devcontainer", "--tag", "dev:2"], { env, cwd: project.work });
    expect(built, built.stderr).toMatchObject({ exitCode: 0, stdout: "dev:2\n" });
    expect(project.read("../seen")).toBe(`${lock} ${DOCKER_HOST} \n`);
    expect(await docker(["run", "--rm", "dev:2", "ls", "/built"], engine.env)).toBe("/built");
  });

  test("is never pulled, also under a misspelt name", async () => {
    const ran = await new Project(testCleanup()).run(["--image", "postern-agent-claud", "true"], { env: engine.env });
    expect(ran).toMatchObject({
      exitCode: 125,
      stderr: 'postern: there is no agent "claud": use one of claude, codex, gemini, opencode, qwen\n',
    });
  });
});
