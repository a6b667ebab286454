import { existsSync, mkdtempSync, readdirSync, readFileSync, symlinkSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { expect, test } from "vitest";
import {
  BUSYBOX_IMAGE,
  docker,
  importBusybox,
  noBusybox,
  noDocker,
  noPrivateEngine,
  privateEngine,
  unless,
} from "../rig/engines.js";
import { findProgram, postern } from "../rig/programs.js";
import { loadPlatform, newSite, skipAll, testCleanup } from "../rig/suites.js";
import { COMMIT, FIRST_COMMIT, STATE, shell } from "./rig.js";

skipAll(noDocker());

async function siteWith(setUp, platform = "docker") {
  const site = await newSite(platform);
  const { uid, gid } = site.processOptions;
  const user = shell(site.workspace, {}, { uid, gid });
  await user(`${FIRST_COMMIT}; ${setUp}`);
  return { site, user };
}

/** With no watcher nothing crosses, so the signal is given in the copy. The sandbox removes it when it is done. */
async function goUnwatched({ root }) {
  const go = join(root, "copies", readdirSync(join(root, "copies"))[0], "0/tree/go");
  writeFileSync(go, "");
  await expect.poll(() => existsSync(go)).toBe(false);
}

async function opened(site) {
  const sandbox = site.send({ op: "open" });
  await site.printed(sandbox, "ready");
  return { sandbox, sh: (script) => site.ask({ argv: ["sh", "-ec", script], inherit: true, sandbox }) };
}

test("nothing that a sandbox writes in .git reaches the user's, and no credential goes in", async () => {
  const { site, user } = await siteWith(
    `git remote add origin https://ann:s3cret@example.com/r; git config http.extraHeader 'Authorization: s3cret'
    git worktree add -q ../other; cd ../other; echo staged >new; git add new`,
  );
  const mark = join(site.dir, "ran");
  const contents = "find .git -type f | sort | xargs cksum";
  const before = await user(contents);
  await site.start([], { warm: 0 });
  const script = `grep -rs s3cret .git /.postern-git; env | grep s3cret; git remote get-url origin
    git worktree prune; git gc -q --prune=now; git config core.fsmonitor 'touch ${mark}'
    printf '#!/bin/sh\\ntouch ${mark}' >.git/hooks/pre-commit; chmod +x .git/hooks/*
    ln -sf ${mark} .git/COMMIT_EDITMSG; mkdir -p .git/logs; ln -sf ${mark} .git/logs/HEAD
    rm -rf .git/objects /.postern-git/*/objects 2>/dev/null; mv .git moved 2>/dev/null || echo pinned`;
  expect((await site.sh(script)).stdout).toBe("https://example.com/r\npinned\n");
  expect(await user(contents)).toBe(before);
  expect(await user("git commit -q --allow-empty -m next; git -C ../other status -s")).toBe("A  new");
  expect(existsSync(mark)).toBe(false);
});

test.for(["docker", "non-root"])(
  "on %s, an open sandbox and the user each see the other's git",
  async (name, { skip }) => {
    const reason = (await loadPlatform(name)).skip();
    skip(Boolean(reason), reason);
    const { site, user } = await siteWith(
      `git config user.name "Tree's Owner"; git branch old; echo '*.log' >>.git/info/exclude
    printf '#!/bin/sh\\necho hooked >>$1' >.git/hooks/commit-msg; chmod +x .git/hooks/commit-msg`,
      name,
    );
    // To another user than root, this config folder is closed.
    site.env.XDG_CONFIG_HOME = mkdtempSync(join(site.dir, "config-"));
    await site.start([], { warm: 0 });
    const { sandbox, sh } = await opened(site);
    const changes = `git remote add up /tmp/up; git branch -m trunk; echo x >x.log; ${COMMIT}; git status -s`;
    expect(await sh(changes)).toMatchObject({ exit: 0, out: "" });
    expect(await user("git log -1 --format='%s by %an'; git status -sb")).toBe(
      "inside hooked by Tree's Owner\n## trunk",
    );

    const waits = `git config user.name Agent; git commit -qn --allow-empty -m early
    until git log -1 --format=%s | grep -q answer; do sleep 0.05; done; git status -s; git branch`;
    const waiting = site.send({ argv: ["sh", "-ec", waits], sandbox });
    const latest = "git log -1 --format='%s by %an'; ls .git/index.lock || true";
    await expect.poll(() => site.read(`req-${waiting}.err`) || user(latest)).toBe("early by Agent");
    await user("git branch -qd old; git config core.hooksPath .husky/_; echo 3 >file; git commit -qam answer");
    expect(await site.answer(waiting)).toMatchObject({ exit: 0, out: "* trunk\n" });

    await sh("mkdir -p .husky/_; echo planted >.husky/_/pre-commit");
    expect(existsSync(join(site.workspace, ".husky/_/pre-commit"))).toBe(false);
  },
);

test("a spare stays warm across commits, and requests share a stash and a config", async () => {
  const { site, user } = await siteWith("true");
  await site.start([], { warm: 1 });
  await expect.poll(async () => (await site.containers()).length).toBe(1);
  const [spare] = await site.containers();
  await user("git commit -q --allow-empty -m meanwhile; git config pull.ff only");
  const { sandbox, sh } = await opened(site);
  expect((await sh(`${STATE}; echo 2 >file; git stash -q; git config a.b c; touch /tmp/mark`)).out).toBe("meanwhile\n");
  expect(await docker(["exec", spare, "ls", "/tmp/mark"])).toBe("/tmp/mark");
  site.control(sandbox, { action: "abort" });
  expect((await site.sh("git stash pop -q; git config a.b; cat file")).stdout).toBe("c\n2\n");
});

test("what a killed watcher had not brought home arrives with the next one", async () => {
  const { site, user } = await siteWith("true");
  await site.start([], { warm: 0 });
  const script = `echo up; until [ -e go ]; do sleep 0.05; done; ${COMMIT}; rm go; touch .git/index.lock; sleep 600`;
  await site.printed(site.send({ argv: ["sh", "-c", script] }), "up");
  process.kill(site.watcher.pid, "SIGSTOP");
  await goUnwatched(site);
  await site.watcher.stop("SIGKILL");
  expect(await user("git log -1 --format=%s")).toBe("first");
  await site.start([], { warm: 0 });
  expect(await user(STATE)).toBe("inside");
  expect((await site.sh(COMMIT)).exitCode).toBe(0);
});

test("a durable run's commits come home under the next watcher, from the gap and after it", async () => {
  const { site, user } = await siteWith("true");
  await site.start([], { warm: 0 });
  const step = `until [ -e go ]; do sleep 0.05; done; ${COMMIT}; rm go`;
  const n = site.send({ argv: ["sh", "-c", `echo up; ${step}; ${step}`], durable: true });
  await site.printed(n, "up");
  await site.watcher.stop();
  await goUnwatched(site);
  await site.start([], { warm: 0 });
  expect(await user("git rev-list --count HEAD; touch go")).toBe("2");
  expect((await site.answer(n)).exit).toBe(0);
  expect(await user("git rev-list --count HEAD; git status -s")).toBe("3");
});

test("a durable run keeps its branch while it has no watcher, and frees it when it ends", async () => {
  const { site, user } = await siteWith("true");
  await site.start([], { warm: 0 });
  const n = site.send({ argv: ["sh", "-c", `echo up; read _; ${COMMIT}`], stdin: true, durable: true, branch: "idea" });
  await site.printed(n, "up");
  await site.watcher.stop("SIGKILL");
  const env = { XDG_STATE_HOME: join(site.dir, "other-state") };
  const rival = () => postern(["run", "--root", site.root, "--branch", "idea", "true"], { cwd: site.workspace, env });
  expect((await rival()).stderr).toContain("another run is at work");
  await site.start([], { warm: 0 });
  site.control(n, { action: "eof", bytes: 0 });
  expect((await site.answer(n)).exit).toBe(0);
  expect(await user("git rev-list --count idea")).toBe("2");
  await site.watcher.stop();
  expect((await rival()).exitCode).toBe(0);
});

test("neither what the user's git runs from the work tree comes home, nor a `.git` that a sandbox wrote", async () => {
  const { site, user } = await siteWith(
    `git init -q ../library; git -C ../library commit -q --allow-empty -m library; git submodule -q add ../library vendor/library
    git config include.path '../shared config/extra'; git config core.hooksPath tools/hooks
    mkdir -p .husky/_; echo real >.husky/_/h; git -C vendor/library config core.hooksPath ../../.husky/_`,
  );
  await site.start([], { warm: 0 });
  const script = `mkdir -p 'shared config' tools/hooks odd; git init -q deep/nested; git -C deep/nested config a.b planted
    echo planted | tee 'shared config/extra' tools/hooks/pre-commit .husky/_/h vendor/library/.git odd/.GIT`;
  expect((await site.sh(script)).stdout).toBe("planted\n");
  expect(await user("grep -rl planted . || git -C deep/nested rev-parse --git-dir")).toBe(".git");
});

test("a temporary home's git folder is its own, and goes with it", async () => {
  const { site, user } = await siteWith("true");
  await site.start([], { warm: 0 });
  const job = (script) => site.ask({ argv: ["sh", "-ec", script], temporaryHome: true });
  expect((await job(`${COMMIT}; echo 'exit 1' >.git/hooks/pre-commit; chmod +x .git/hooks/pre-commit`)).exit).toBe(0);
  expect((await job(COMMIT)).exit).toBe(0);
  expect(await user("git rev-list --count HEAD")).toBe("3");
  await site.watcher.stop();
  expect(await user(`find ${site.root}/git -name pre-commit; grep -rl '"temporary"' ${site.root}/git || true`)).toBe(
    "",
  );
});

test("protectGit false shares .git as it is, and has no branches to offer", async () => {
  const { site } = await siteWith("true");
  await site.start([], { warm: 0, protectGit: false });
  await site.sh("git config a.b shared");
  expect(readFileSync(join(site.workspace, ".git/config"), "utf8")).toContain("shared");
  expect(site.host().features).not.toContain("branch");
  expect(await site.ask({ argv: ["true"], branch: "a" })).toMatchObject({ error: "unsupported" });
});

test("an image with no git gets a branch's files", async ({ skip }) => {
  skip(Boolean(noBusybox()), noBusybox());
  const { site, user } = await siteWith("echo uncommitted >file");
  await site.start([], { warm: 0, image: BUSYBOX_IMAGE });
  expect(site.host().features).toContain("branch");
  expect(await site.ask({ argv: ["cat", "file"], branch: "a" })).toMatchObject({ exit: 0, out: "one\n" });
  expect(await user("git branch")).toBe("  a\n* main");
});

test("on a disk that ignores letter case, no other spelling reaches a hidden file or the user's .git", async ({
  skip,
}) => {
  const lacks = unless(findProgram("lowntfs-3g") && existsSync("/dev/fuse"), "it needs ntfs-3g and FUSE");
  const reason = noPrivateEngine("dockerd") ?? noBusybox() ?? lacks;
  skip(Boolean(reason), reason);
  const [site, cleanup] = [await newSite("docker"), testCleanup()];
  const outside = shell(site.dir, { PATH: `${process.env.PATH}:/usr/sbin:/sbin` });
  await outside("truncate -s 16M disk; mkntfs -qfF disk 2>&1; lowntfs-3g -o ignore_case disk workspace");
  cleanup.add(() => outside("umount --lazy workspace"));
  // An engine need not see a mount that is newer than it.
  Object.assign(site.env, (await privateEngine(cleanup, "docker")).env);
  await importBusybox(site.env);
  const user = shell(site.workspace);
  await user(`${FIRST_COMMIT}; git config a.b private; echo secret | tee .env >long-secret-name`);
  await site.start([], {
    warm: 0,
    image: BUSYBOX_IMAGE,
    hide: [".env"],
    profiles: { long: { hide: ["long-secret-name"] } },
  });
  const script =
    "cat file .env .ENV .eNv; grep private .git/config .GIT/config; mkdir .GIT .Git; touch .GIT/planted .Git/planted .git/planted";
  expect(await site.sh(script)).toMatchObject({ exitCode: 0, stdout: "one\n" });
  expect(await user("ls .git")).not.toContain("planted");
  expect((await site.ask({ argv: ["sh", "-c", "cat long-* LONG-*"], profile: "long" })).out).toBe("");
  await site.watcher.stop();
});

test("a .git that is a link stops the watcher", async () => {
  const site = await newSite("docker");
  symlinkSync(site.dir, join(site.workspace, ".git"));
  const watcher = site.spawnWatcher();
  expect(await watcher.ended).toBe(125);
  expect(watcher.log).toMatch(/\.git.*link.*protectGit/);
});
