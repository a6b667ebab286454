// write-stored.sh had commit 8def974 write the archive. Its `said` folder holds what that commit made of the files.
import { createHash } from "node:crypto";
import * as fs from "node:fs";
import { basename, dirname, join } from "node:path";
import { execa } from "execa";
import { describe, expect, test } from "vitest";
import { shell } from "../git/rig.js";
import { LOCAL, User } from "../named/user.js";
import { noDocker } from "../rig/engines.js";
import { postern } from "../rig/programs.js";
import { until } from "../rig/scratch.js";
import { newSite, skipAll } from "../rig/suites.js";
import { KEY } from "../run/project.js";

const ARCHIVE = join(import.meta.dirname, "stored/8def974.tar.gz");
const WRITTEN_AT = "/tmp/postern-stored";

const sha = (kind, length) => (text) => createHash(kind).update(text).digest("hex").slice(0, length);
const [label, digest] = [sha("sha256", 12), sha("sha1", 16)];

/** All in the stored names and texts that depends on where they lie. */
function placeWords(top, runs) {
  const [work, gitDir] = [`${top}/work`, `${top}/work/.git`];
  const folders = [[JSON.stringify(["", "state/sandbox/default"])], "idea"].map((key) =>
    JSON.stringify([1, gitDir, key]),
  );
  const mailboxes = [top, ...runs.map((run) => `${top}/state/postern/runs/${run}`)].map((place) => `${place}/mailbox`);
  return [top, ...[work, `${top}/other`, ...mailboxes].map(label), ...[work, gitDir, ...folders].map(digest)];
}

/** Unpacks the archive as if it had been written in `top`, two days ago and before a restart. */
async function unpack(top) {
  await execa("tar", ["-xzf", ARCHIVE, "--no-same-owner", "-C", top]);
  const runs = fs.readdirSync(join(top, "state/postern/runs"));
  const [before, now] = [placeWords(WRITTEN_AT, runs), placeWords(top, runs)];
  const moved = (text) => before.reduce((result, word, n) => result.replaceAll(word, now[n]), text);
  const then = new Date(Date.now() - 2 * 86_400_000);
  for (const name of fs.readdirSync(top, { recursive: true }).sort().reverse()) {
    const path = join(top, name);
    if (/\.jsonl?$|\/alternates$/.test(name)) {
      const text = moved(fs.readFileSync(path, "utf8"));
      fs.writeFileSync(path, text.replaceAll(/"world":"[^"]*"/g, '"world":"an earlier boot"'));
    }
    fs.utimesSync(path, then, then);
    fs.renameSync(path, join(dirname(path), moved(basename(path))));
  }
}

async function restored() {
  const user = new User();
  await unpack(user.dir);
  Object.assign(user.env, { XDG_CONFIG_HOME: join(user.dir, "config"), GIT_CONFIG_GLOBAL: "/dev/null" });
  return {
    user,
    said: (name) => user.read(`../said/${name}`),
    here: (...args) => postern(args, { cwd: user.work, env: user.env }),
    git: shell(user.work),
  };
}

test("a recorded run shows the same changes, and is undone and redone with its commit", async () => {
  const { said, here, git } = await restored();
  expect((await here("diff")).stdout).toBe(said("diff.txt"));
  const state = "git log -1 --format=%s; git status -s; cat file; ls";
  expect(await here("undo")).toMatchObject({ exitCode: 0, stderr: "" });
  expect(await git(state)).toBe("first\none\nfile\nold");
  expect(await here("undo", "--redo")).toMatchObject({ exitCode: 0, stderr: "" });
  expect(await git(state)).toBe("second\n?? untracked\none\ntwo\nfile\nuntracked");
});

test("a recorded run that was killed before its second snapshot is ended, and undone with its commit", async () => {
  const { user, said, here, git } = await restored();
  const store = join(user.state, "postern/snapshots");
  const file = join(
    store,
    fs.readdirSync(store, { recursive: true }).find((name) => /runs\/\w+\.json$/.test(name)),
  );
  const { after, endedAt, history, summary, ...begun } = JSON.parse(fs.readFileSync(file, "utf8"));
  fs.writeFileSync(file, JSON.stringify(begun));
  await git(`GIT_INDEX_FILE=${file.replace(/json$/, "index")} git read-tree HEAD~`);
  expect((await here("diff")).stdout).toBe(said("diff.txt"));
  expect(await here("undo")).toMatchObject({ exitCode: 0, stderr: "" });
  expect(await git("git log -1 --format=%s; git status -s; cat file; ls")).toBe("first\none\nfile\nold");
});

test("a journal's summary has its network record", async () => {
  const { said, here } = await restored();
  const summary = { ...JSON.parse(said("summary.json")), updated: expect.any(String) };
  expect(JSON.parse((await here("log", summary.session, "--summary", "--json")).stdout)).toMatchObject(summary);
});

test("a day's usage counts against the daily budget", async () => {
  const { user } = await restored();
  const usage = join(user.state, "postern/usage");
  const today = new Date().toLocaleDateString("sv");
  fs.renameSync(join(usage, fs.readdirSync(usage)[0]), join(usage, `${today}.jsonl`));
  const flags = [...LOCAL, "--config", join(user.dir, "budget.json"), "--route", "anthropic=http://127.0.0.1:1"];
  const options = { cwd: join(user.dir, "other"), env: { ANTHROPIC_API_KEY: KEY } };
  const ran = await user.sh("curl -s -d {} $http_proxy/anthropic/messages", flags, options);
  expect(ran.stdout).toContain("the daily budget of 1,000 tokens is spent");
});

test("a named run is listed as it was, and attach goes on from its stored screen", async () => {
  const { user, said } = await restored();
  expect(await user.runs()).toMatchObject(JSON.parse(said("ls.json")));
  // Only the screen now has the title.
  const output = join(user.state, "postern/runs", label("kept").slice(0, 10), "mailbox/req-0.out");
  fs.writeFileSync(output, fs.readFileSync(output, "latin1").replace("title", "xxxxx"));
  const terminal = user.terminal(["attach", "kept"]);
  expect(await terminal.ended).toBe(3);
  expect(terminal.raw).toMatch(/title.*last/s);
});

test("a killed run is found by its record of version 1, and its request gets into the journal", async () => {
  const { user } = await restored();
  const options = { cwd: join(user.dir, "other"), env: user.env };
  await user.run([...LOCAL, "--", "true"], options);
  await until(() => fs.readdirSync(join(user.state, "postern/runs")).length === 1, "only the named run to be left");
  expect((await postern(["log"], options)).stdout).toContain("echo up; exec sleep 600");
});

describe("on an engine", () => {
  skipAll(noDocker());

  test("saved settings, the home and the private git folder are taken up", async () => {
    const { user } = await restored();
    user.write(".env", "SECRET=1");
    const ran = await user.sh(
      "echo $GREETING; cat .env 2>&-; cat ~/note; git config alias.kept; git log -1 --format=%s",
    );
    expect(ran.stdout).toBe("hello\nnote\nstatus\nsecond\n");
  });

  test("a branch's checkout keeps its uncommitted work", async () => {
    const { user, git } = await restored();
    const ran = await user.sh("git status -s; git add draft; git commit -qm draft", ["--branch", "idea"]);
    expect(ran).toMatchObject({ exitCode: 0, stdout: "?? draft\n" });
    expect(await git("git log --format=%s idea")).toBe("draft\nidea\nsecond\nfirst");
  });

  test("a durable hold whose sandbox has ended is answered so, and its commit comes home", async () => {
    const site = await newSite("docker");
    await unpack(site.dir);
    const [workspace, root, state] = ["work", "service/root", "service/state"].map((name) => join(site.dir, name));
    await Object.assign(site, { workspace, root, state }).start();
    expect(await site.answer(0)).toMatchObject({ exit: 125, error: "interrupted", out: "so far\n" });
    expect(site.read("req-0.result")).toContain("its sandbox has ended");
    expect(await shell(workspace)("git log -1 --format=%s")).toBe("stranded");
  });
});
