import { execFileSync } from "node:child_process";
import { join } from "node:path";
import { onTestFinished } from "vitest";
import { WorkTree } from "../src/index.ts";
import { newFolders, POLICY } from "./two-folders.js";

const IDENTITY = ["AUTHOR", "COMMITTER"].flatMap((role) => [
  [`GIT_${role}_NAME`, "Tester"],
  [`GIT_${role}_EMAIL`, "tester@example.com"],
]);
const ENV = {
  PATH: process.env.PATH,
  GIT_CONFIG_GLOBAL: "/dev/null",
  GIT_EDITOR: "true",
  ...Object.fromEntries(IDENTITY),
};

const shellIn = (cwd, env) => (script) =>
  execFileSync("sh", ["-ec", script], { cwd, env: { ...ENV, ...env }, stdio: "pipe", encoding: "utf8" }).trim();

export const FIRST = "git init -qb main; echo one | tee a >b; git add .; git commit -qm First";

/** A project and whole runs on it, with copies, checkouts and private git folders but no engine. A shell plays the sandbox. */
export function newProject(setUp = FIRST) {
  const folders = newFolders();
  const { dir, workspace } = folders;
  const user = shellIn(workspace);
  user(setUp);

  /** `step` is one request. `failed` tells whether some work did not come home. */
  async function begin({ branch, group = "", subject, from, ...policy } = {}) {
    const run = { told: [], failed: false, records: [] };
    const whole = { kind: "run", command: "test", ...subject };
    const tree = new WorkTree({
      workspace,
      root: join(dir, "root"),
      workPath: "/work",
      owner: { uid: process.getuid(), gid: process.getgid() },
      shared: false,
      protectGit: true,
      orphanMs: 0,
      mostCheckouts: 5,
      subject: whole,
      from,
      notice: (text) => run.told.push(text),
      recorded: (record) => run.records.push(record),
    });
    await tree.open();
    const need = { policy: { ...POLICY, ...policy }, group, temporary: false, branch };
    if (branch) await tree.checkOut(branch, need);
    const view = await tree.viewFor(need);
    const session = await tree.enter(view, need, { rejoined: false, durable: false });
    const gitDir = view.folder && join(view.folder, "git");
    const inside = {
      GIT_DIR: gitDir,
      GIT_WORK_TREE: view.tree,
      GIT_ALTERNATE_OBJECT_DIRECTORIES: join(workspace, ".git/objects"),
    };
    const sandbox = shellIn(view.tree, gitDir ? inside : {});
    async function step(script) {
      const output = await session.around(whole, false, async () => sandbox(script));
      run.failed ||= session.takeNotices().some(({ fails }) => fails);
      return output;
    }
    let ended;
    const end = () => (ended ??= session.leave(Promise.resolve()).then(() => tree.close()));
    onTestFinished(end);
    return Object.assign(run, { step, sandbox, end, view });
  }

  async function run(script, options) {
    const begun = await begin(options);
    const output = await begun.step(script);
    await begun.end();
    return { ...begun, output, summary: begun.records.flatMap(({ summary }) => summary) };
  }

  return { ...folders, user, begin, run, sees: async (script, options) => (await run(script, options)).output };
}
