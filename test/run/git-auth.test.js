import { existsSync, readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { execa } from "execa";
import { describe, expect, test } from "vitest";
import { certify } from "../ports/company-proxy.js";
import { noDocker } from "../rig/engines.js";
import { scratch } from "../rig/scratch.js";
import { skipAll, testCleanup } from "../rig/suites.js";
import { filesHolding, KEY, Project } from "./project.js";
import { SERVER_ADDRESS, serveHere } from "./servers.js";

/** A repository whose origin, behind TLS, wants a password, which the user's credential helper has. */
async function setUp() {
  const cleanup = testCleanup();
  const [served, project] = [scratch(cleanup), new Project(cleanup)];
  writeFileSync(join(served, "credential"), `me:${KEY}`);
  await certify(served, SERVER_ADDRESS);
  const server = await serveHere(cleanup, join(import.meta.dirname, "git-server.js"), served);
  server.url = `https://${server.at}`;
  writeFileSync(join(served, "stored"), `https://me:${KEY}@${server.at}\n`);
  Object.assign(project.env, { GIT_CONFIG_GLOBAL: join(served, "gitconfig"), GIT_CONFIG_NOSYSTEM: "1", GH_TOKEN: "" });
  const sh = (script) => execa("sh", ["-ec", script], { cwd: project.work, env: { ...project.env, SERVED: served } });
  await sh(`git config --global user.name t; git config --global user.email t@example.test
    git config --global credential.helper "store --file $SERVED/stored"
    git init -q -b main; git commit -q --allow-empty -m one
    for name in repo other; do git clone -q --bare . "$SERVED/$name.git"; done
    git remote add origin ${server.url}/repo.git`);
  return { project, server, sh, served, ca: ["--ca", join(served, "ca.pem")] };
}

describe("--git-auth", () => {
  skipAll(noDocker());

  test("lets git fetch from and push to the repository's remote alone, with the credential outside", async () => {
    const { project, server, sh, ca } = await setUp();
    await sh(`git config credential.helper "!touch ${project.dir}/planted-helper-ran"`);
    const script = `set -e; git fetch -q; git commit -q --allow-empty -m inside; git push -q origin main
      ! git push -qf origin main~:main; ! git ls-remote ${server.url}/other.git; env; git config --list`;
    const ran = await project.sh(script, ["--git-auth", ...ca]);
    expect(ran.exitCode, ran.stderr).toBe(0);
    expect(ran.stderr).toContain(`git can use your credential for ${server.url}/repo.git`);
    expect(ran.stderr).toContain("a forced push needs --git-force");
    expect((await sh('git -C "$SERVED/repo.git" log -1 --format=%s main')).stdout).toBe("inside");
    expect(server.requests.filter(({ url }) => !url.startsWith("/repo.git/"))).toEqual([]);
    for (const secret of [KEY, btoa(`me:${KEY}`)]) {
      expect(ran.stdout + ran.stderr).not.toContain(secret);
      expect(await filesHolding(secret, project.dir)).toEqual([]);
    }
    expect(existsSync(join(project.dir, "planted-helper-ran"))).toBe(false);

    expect((await project.sh("git push -qf origin main~:main", ["--git-force", ...ca])).exitCode).toBe(0);
    expect((await sh('git -C "$SERVED/repo.git" log -1 --format=%s main')).stdout).toBe("one");
  });

  test("pushes to another branch of the server only when --git-push names it", async () => {
    const { project, sh, ca } = await setUp();
    await sh("git checkout -q -b task; git commit -q --allow-empty -m two");
    const refused = await project.sh("git checkout -q -B main; git push -q origin main", ["--git-auth", ...ca]);
    expect(refused).toMatchObject({ exitCode: 1, stderr: expect.stringContaining("needs --git-push main") });
    await sh("git checkout -q task");
    const ran = await project.sh("git push -q origin task:main", ["--git-push", "main", ...ca]);
    expect(ran).toMatchObject({ exitCode: 0, stderr: expect.stringContaining("push task, main, new branches") });
    expect((await sh('git -C "$SERVED/repo.git" log -1 --format=%s main')).stdout).toBe("two");
  });

  test("takes the company server's token alone, follows the user's pushInsteadOf, and tells nothing to a server that it cannot verify", async () => {
    const { project, server, sh, served, ca } = await setUp();
    writeFileSync(join(served, "credential"), `x-access-token:${KEY}`);
    await sh(`git config --global --unset credential.helper
      git config --global url.${server.url}/other.pushInsteadOf ${server.url}/repo`);
    const publicOnly = { GH_TOKEN: KEY, GH_ENTERPRISE_TOKEN: "", GH_HOST: server.at };
    const refused = await project.sh("git fetch", ["--git-auth", ...ca], { env: publicOnly });
    expect(refused).toMatchObject({ exitCode: 125, stderr: expect.stringContaining("GH_ENTERPRISE_TOKEN") });
    const env = { GH_TOKEN: "for-github-alone", GH_ENTERPRISE_TOKEN: KEY, GH_HOST: server.at };
    expect((await project.sh("git fetch", ["--git-auth"], { env })).stderr).toContain("name its CA with --ca FILE");
    expect(server.requests).toEqual([]);

    const script = "set -e; git fetch -q; git commit -q --allow-empty -m inside; git push -q origin main; env";
    const ran = await project.sh(script, ["--git-auth", ...ca], { env });
    expect(ran.exitCode, ran.stderr).toBe(0);
    expect(ran.stdout + ran.stderr).not.toContain(KEY);
    const tips = await sh('for name in repo other; do git -C "$SERVED/$name.git" log -1 --format=%s main; done');
    expect(tips.stdout).toBe("one\ninside");
  });

  test("runs no git or helper from the work tree, and gives a helper only the variables that it names", async () => {
    const { project, sh, served, ca } = await setUp();
    const plant = `mkdir bin; for name in git git-credential-store env; do
      printf '#!/bin/sh\\ntouch ${project.dir}/planted-ran\\n' >bin/$name; chmod +x bin/$name; done`;
    expect((await project.sh(plant)).exitCode).toBe(0);
    await sh(`git config --global credential.helper \\
      '!f() { env >${served}/seen; echo username=me; echo password=$FORGE_TOKEN; }; f'`);
    const env = { PATH: `${project.work}/bin:${process.env.PATH}`, FORGE_TOKEN: KEY, OPENAI_API_KEY: "model-key" };
    const ran = await project.sh("git fetch -q", ["--git-auth", ...ca], { env });
    expect(ran.exitCode, ran.stderr).toBe(0);
    expect(readFileSync(join(served, "seen"), "utf8")).not.toContain("model-key");
    expect(existsSync(join(project.dir, "planted-ran"))).toBe(false);
  });

  test("says what is missing or unsafe before anything starts", async () => {
    const { project, sh } = await setUp();
    const fault = async (...flags) => (await project.sh("true", ["--git-auth", ...flags])).stderr;
    expect(await fault("-e", `TOKEN=${KEY}`)).toContain("would put git's credential in the sandbox");
    await sh("git config --global --unset credential.helper");
    expect(await fault()).toMatch(/has no HTTPS credential for http.*repo.git: store one/);
    await sh("git remote set-url origin ../elsewhere");
    expect(await fault()).toContain("found no remote on a server");
  });
});
