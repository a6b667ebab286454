import { execFileSync } from "node:child_process";
import * as fs from "node:fs";
import { dirname, join } from "node:path";
import { onTestFinished, vi } from "vitest";
import { Cleanup, scratch } from "../../../test/rig/scratch.js";
import { Copy } from "../src/copies/copy.ts";
import { UserRepository } from "../src/copies/user-repository.ts";
import { applyWaiting, diffRun, Records, undoRun } from "../src/index.ts";

export const POLICY = { hide: [], apart: [], guarded: [], holdsDependencies: false, review: false };

export function write(top, files) {
  for (const [name, text] of Object.entries(files)) {
    fs.mkdirSync(dirname(join(top, name)), { recursive: true });
    fs.writeFileSync(join(top, name), text);
  }
}

/** Every path with its kind, mode and contents, as other programs see them. */
export function listing(top, folder = "", found = {}) {
  for (const name of fs.readdirSync(join(top, folder)).sort()) {
    const path = join(folder, name);
    const stats = fs.lstatSync(join(top, path));
    const mode = (stats.mode & 0o777).toString(8);
    if (stats.isSymbolicLink()) found[path] = `link ${fs.readlinkSync(join(top, path))}`;
    else if (stats.isFile()) found[path] = `file ${mode} ${fs.readFileSync(join(top, path), "latin1")}`;
    else if (stats.isDirectory() && name !== ".git")
      listing(top, path, Object.assign(found, { [path]: `folder ${mode}` }));
  }
  return found;
}

/** A user's folder and the state of a Postern that serves it, with no engine. Tests play the sandbox in `tree`. */
export function newFolders(files = {}, { workspace: given } = {}) {
  const cleanup = new Cleanup();
  onTestFinished(() => cleanup.run());
  const dir = scratch(cleanup);
  vi.stubEnv("XDG_STATE_HOME", join(dir, "state"));
  onTestFinished(() => vi.unstubAllEnvs());
  const [workspace, folder] = [given ?? join(dir, "project"), join(dir, "root/copies/project/0")];
  for (const path of [workspace, folder]) fs.mkdirSync(path, { recursive: true });
  write(workspace, files);
  const owner = { uid: process.getuid(), gid: process.getgid() };
  const tree = join(folder, "tree");
  const notices = [];
  const sh = (cwd) => (script) => execFileSync("sh", ["-ec", script], { cwd, encoding: "utf8" });
  const review = (act) => (options) => act({ workspace, ...options }, (text) => notices.push({ text }));

  function newCopy(policy = {}) {
    const wanted = { workspace, workPath: "/work", owner, policy: { ...POLICY, ...policy } };
    return new Copy({
      folder,
      wanted,
      repository: new UserRepository(workspace, owner),
      notice: (notice) => notices.push(notice),
    });
  }

  /** A run whose sandbox is at work until `end`. */
  async function begin(policy, subject = {}) {
    const copy = newCopy(policy);
    const leave = await copy.enter(undefined, false);
    const uncover = copy.recorder.cover({ kind: "run", command: "test", ...subject });
    let ended;
    const finish = async () => {
      await copy.settle("copy");
      await leave(false);
      uncover();
      await copy.close();
    };
    const end = () => (ended ??= finish());
    onTestFinished(end);
    return { copy, end };
  }

  return {
    dir,
    workspace,
    folder,
    tree,
    notices,
    newCopy,
    begin,
    user: sh(workspace),
    sandbox: sh(tree),
    said: () => notices.splice(0).map(({ text, fails }) => `${fails ? "FAILS " : ""}${text}`),
    records: () => Records.of(workspace),
    undo: review(undoRun),
    apply: review(applyWaiting),
    diff: async (options) => [...(await review(diffRun)(options)).lines].map(({ text }) => text).join("\n"),
    /** A whole run of a script. Gives what the script printed. */
    async run(script, policy, subject) {
      const { end } = await begin(policy, subject);
      const output = sh(tree)(script);
      await end();
      return output;
    },
  };
}
