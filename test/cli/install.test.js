import { cpSync, mkdirSync, readdirSync, readFileSync, writeFileSync } from "node:fs";
import { dirname, join } from "node:path";
import { execa } from "execa";
import { expect, test } from "vitest";
import { noDocker } from "../rig/engines.js";
import { cleanEnv, REPOSITORY } from "../rig/programs.js";
import { scratch } from "../rig/scratch.js";
import { newSite, skipAll, testCleanup } from "../rig/suites.js";
import { Project } from "../run/project.js";

skipAll(noDocker());

/** A repository of the checkout's files as they are now, so that nothing here rebuilds the dist/ that is under test. */
async function copyOfCheckout(folder) {
  const listed = await execa("git", ["ls-files", "-z", "--cached", "--others", "--exclude-standard"], {
    cwd: REPOSITORY,
  });
  for (const file of listed.stdout.split("\0").filter(Boolean)) {
    mkdirSync(dirname(join(folder, file)), { recursive: true });
    cpSync(join(REPOSITORY, file), join(folder, file));
  }
  const git = (...args) =>
    execa("git", ["-c", "user.name=Tester", "-c", "user.email=t@example.com", ...args], { cwd: folder });
  await git("init", "--quiet");
  await git("add", ".");
  await git("commit", "--quiet", "-m", "copy");
  return folder;
}

const SOURCES = {
  async "npm pack's tarball"(source) {
    await execa("npm", ["ci", "--prefer-offline", "--ignore-scripts"], { cwd: source });
    await execa("npm", ["pack"], { cwd: source });
    return join(
      source,
      readdirSync(source).find((name) => name.endsWith(".tgz")),
    );
  },
  "a git URL": (source) => `git+file://${source}`,
};

// `make test-install` names npm's major versions, and adds the slowest source.
const { TEST_NPMS } = process.env;
const sources = Object.entries(SOURCES).slice(0, TEST_NPMS ? undefined : 1);

test.for(sources)("installed from %s, it does the main job", { timeout: 600_000 }, async ([, make]) => {
  const folder = scratch(testCleanup());
  const specifier = await make(await copyOfCheckout(join(folder, "source")));
  const cwd = join(folder, "project");
  mkdirSync(cwd);
  writeFileSync(join(cwd, "package.json"), '{"type": "module"}');
  await execa("npm", ["install", "--prefer-offline", specifier], { cwd });
  const cli = join(cwd, "node_modules/.bin/postern");
  expect(readdirSync(join(cwd, "node_modules/postern/dist"))).not.toContain("native");

  for (const platform of ["docker", "local"]) {
    const site = await newSite(platform);
    site.processOptions = { cli, cwd };
    site.env.XDG_CACHE_HOME = join(folder, "cache");
    await site.start();
    expect(await site.launch(["--done", "-t", "stty", "size"], { cli })).toMatchObject({
      stdout: "24 80\r\n",
      exitCode: 0,
    });
    expect(await site.watcher.ended).toBe(0);
  }
});

/** The program of an npm from the registry, or of the machine's own. */
async function npmOf(version, folder, skip) {
  if (version === "here") return "npm";
  await execa("npm", ["install", "--prefix", folder, "--no-audit", "--force", `npm@${version}`]);
  const { engines } = JSON.parse(readFileSync(join(folder, "node_modules/npm/package.json"), "utf8"));
  const oldest = Number.parseInt(/\d+/.exec(engines.node), 10);
  skip(Number.parseInt(process.versions.node, 10) < oldest, `npm ${version} needs Node ${engines.node}`);
  return join(folder, "node_modules/.bin/npm");
}

test.for((TEST_NPMS || "here").split(" "))(
  "installed globally from a git URL with npm %s, it runs a project's tests from an npm script",
  { timeout: 600_000 },
  async (version, { skip }) => {
    const folder = scratch(testCleanup());
    const npm = await npmOf(version, join(folder, "npm"), skip);
    const url = `git+file://${await copyOfCheckout(join(folder, "source"))}`;
    const prefix = join(folder, "global");
    // As in a user's shell, and not in the npx that started these tests.
    const shell = Object.entries(cleanEnv()).filter(([name]) => !/^npm_(?!config_registry$)/.test(name));
    const env = { ...Object.fromEntries(shell), NODE_EXTRA_CA_CERTS: process.env.NODE_EXTRA_CA_CERTS };
    const install = ["install", "--global", "--allow-git=root", url, "--prefix", prefix, "--prefer-offline"];
    await execa(npm, install, { cwd: folder, env, extendEnv: false });

    const project = new Project(testCleanup());
    const scripts = { test: "echo passed in $PWD", sandboxed: "postern run -- npm test --silent" };
    project.write("package.json", JSON.stringify({ scripts }));
    const ran = await execa(npm, ["run", "--silent", "sandboxed"], {
      cwd: project.work,
      env: { ...env, ...project.env, PATH: `${prefix}/bin:${env.PATH}`, XDG_CACHE_HOME: join(folder, "cache") },
      extendEnv: false,
      stdin: "ignore",
    });
    expect(ran.stdout).toBe("passed in /work");
  },
);
