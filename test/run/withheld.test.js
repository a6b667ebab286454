import { existsSync } from "node:fs";
import { join } from "node:path";
import { execa } from "execa";
import { describe, expect, test } from "vitest";
import { noDocker } from "../rig/engines.js";
import { postern, REPOSITORY } from "../rig/programs.js";
import { skipAll, testCleanup } from "../rig/suites.js";
import { filesHolding, KEY, Project } from "./project.js";
import { publish, SITE_SERVER, serveHere } from "./servers.js";

const DOTENV = "PORT=3000\nDB_PASSWORD=hunter2\n";
const AUTHOR = "-c user.name=a -c user.email=a@b";

function newProject() {
  const project = new Project(testCleanup());
  project.env.XDG_CONFIG_HOME = join(project.dir, "config");
  const user = async (script, env) => (await execa("sh", ["-ec", script], { cwd: project.work, env })).stdout;
  return { project, user, cli: (...args) => postern(args, { cwd: project.work, env: project.env }) };
}

describe("a run with no flags", () => {
  skipAll(noDocker());

  test("withholds secrets, says so in one line, and lets in what a saved --show names", async () => {
    const { project, user } = newProject();
    await user("git init -q");
    project.write("web/.env", DOTENV);
    project.write("web/notes.txt", `use ${KEY}\n`);
    project.env.OPENAI_API_KEY = KEY;
    const ran = await project.sh("cd web; cat .env; ls");
    expect(ran.stdout).toMatch(/^PORT=3000\nDB_PASSWORD=postern-withheld-\S+\n$/);
    expect(ran.stderr).toMatch(
      /^postern: withheld from the sandbox: web\/notes.txt; the secret values in web\/.env .*\n$/,
    );
    expect(await filesHolding(KEY, project.state)).toEqual([]);
    const flags = ["--save", "--show", "notes.txt", "--show", "DB_PASSWORD"];
    await project.sh("true", flags, { cwd: join(project.work, "web") });
    expect((await project.sh("cat web/.env web/notes.txt")).stdout).toBe(`${DOTENV}use ${KEY}\n`);
  });

  test("gets no real value by committing its .env, and its edit is applied around the user's values", async () => {
    const { project, user, cli } = newProject();
    project.write(".env", DOTENV);
    await user(`echo .env > .gitignore; git init -q; git add .; git ${AUTHOR} commit -qm first`);
    await project.sh(`: > .gitignore; echo MODE=test >> .env; git add -A; git ${AUTHOR} commit -qm mine`);
    expect([project.read(".env"), await user("git ls-files")]).toEqual([DOTENV, ".gitignore"]);
    expect((await cli("diff")).stdout).not.toContain("hunter2");
    await cli("apply", ".env");
    expect(project.read(".env")).toBe(`${DOTENV}MODE=test\n`);
    expect((await project.sh("cat .env")).stdout).toMatch(/^PORT=3000\nDB_PASSWORD=postern-withheld-\S+\nMODE=test\n$/);
  });

  test("holds a program for a folder on the user's PATH, also one that is named from the current folder", async () => {
    const { project } = newProject();
    const script = "mkdir bin; for f in bin/tool tool; do echo > $f; chmod +x $f; done; echo > plain";
    await project.sh(script, [], { env: { PATH: `${process.env.PATH}:./bin:.` } });
    const home = ["bin/tool", "tool", "plain"].filter((name) => existsSync(join(project.work, name)));
    expect(home).toEqual(["plain"]);
  });

  test.for([
    ["on the host", ["host", "inside", "host", "inside"]],
    ["inside", ["inside", "host", "inside", "host"]],
  ])("takes turns with the user's pnpm, which first installs %s", async ([, turns]) => {
    const { project, user } = newProject();
    const cleanup = testCleanup();
    const names = turns.map((_, at) => `package-${at}`);
    const registry = join(project.write("../registry/empty", ""), "..");
    for (const name of names) await publish(cleanup, registry, { name }, { "index.js": `console.log("${name}")` });
    const site = await serveHere(cleanup, SITE_SERVER, registry);
    const pnpm = join(REPOSITORY, "node_modules/pnpm");
    const config = project.write("../config.json", JSON.stringify({ mounts: [{ source: pnpm, target: "/opt/pnpm" }] }));
    project.write("package.json", "{}");
    project.write(".gitignore", "node_modules\n");
    project.write(".npmrc", `registry=${site.url}\nupdate-notifier=false\n`);
    await user("git init -q");
    const home = { ...project.env, HOME: join(project.dir, "home"), XDG_DATA_HOME: "", XDG_CACHE_HOME: "" };
    for (const [at, side] of turns.entries()) {
      const requires = names.slice(0, at + 1).map((name) => `-r ${name}`);
      const script = (folder) =>
        `node ${folder}/bin/pnpm.cjs add --registry ${site.url} ${names[at]} >&2 && node ${requires.join(" ")} -e 0`;
      const ran =
        side === "host"
          ? { stdout: `${await user(script(pnpm), home)}\n` }
          : await project.sh(script("/opt/pnpm"), ["--config", config, "--allow", site.at]);
      expect(ran.stdout, ran.stderr).toBe(
        names
          .slice(0, at + 1)
          .map((name) => `${name}\n`)
          .join(""),
      );
      expect(ran.exitCode ?? 0, ran.stderr).toBe(0);
    }
    expect(existsSync(join(project.work, ".pnpm-store"))).toBe(false);
    expect((await project.sh("git status --short")).stdout).not.toContain(".pnpm-store");
  });
});
