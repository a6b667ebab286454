// A new branch beside `git worktree add` and `cp -a`, and the review of a large change beside git's own commands.
import { randomBytes } from "node:crypto";
import { mkdirSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { scratch } from "../rig/scratch.js";
import { largeProject } from "./large-project.js";
import { POSTERN, spread, timed, whole } from "./measure.js";
import { timesAsLong } from "./rows.js";

const FILES = 20_000;
/** With the project's own 5,000 small ones, 300 MB. */
const PACKAGES = { count: 700, files: 10, bytes: 40_000 };
const CHANGE = "find part-0 part-1 part-2 part-3 part-4 -type f | xargs sed -i 1s/main/changed/";
const ROUNDS = 3;

function install(tree) {
  for (let n = 0; n < PACKAGES.count; n++) {
    const folder = join(tree, "node_modules", `package-${n}`);
    mkdirSync(folder);
    for (let file = 0; file < PACKAGES.files; file++)
      writeFileSync(join(folder, `${file}.js`), randomBytes(PACKAGES.bytes));
  }
}

export async function branch(cleanup) {
  const { tree, user } = await largeProject(cleanup, FILES);
  const [state, checkouts] = [scratch(cleanup), scratch(cleanup)];
  install(tree);
  const postern = (...args) => whole([...POSTERN, ...args], { cwd: tree, env: { XDG_STATE_HOME: state } });
  const times = {};
  async function time(name, work) {
    await user("sync");
    times[name] = [...(times[name] ?? []), (await timed(work)).median];
  }
  // The first branch also pays for the mirror of the repository.
  await postern("run", "--branch", "first", "--", "true");
  for (let round = 0; round < ROUNDS; round++) {
    const [name, checkout] = [`try-${round}`, join(checkouts, `${round}`)];
    await time("by hand", () => user(`git worktree add -q --detach '${checkout}'; cp -a node_modules '${checkout}'`));
    await time("branch", () => postern("run", "--branch", name, "--", "true"));
    await postern("run", "--branch", name, "--", "sh", "-c", CHANGE);
    await user(`cd '${checkout}'; ${CHANGE}`);
    await time("git diff", () => user(`git -C '${checkout}' diff >'${checkouts}/patch'`));
    await time("diff", () => postern("diff", "--run", name));
    await time("git apply", () => user(`git apply '${checkouts}/patch'`));
    await time("git restore", () => user("git restore ."));
    await time("apply", () => postern("apply", "--run", name));
    if ((await user("git status -s | wc -l")) !== "5000") throw new Error("the change was not applied");
    await time("undo", () => postern("undo"));
    if (await user("git status -s")) throw new Error("the change was not undone");
    await postern("prune", "--yes", name);
    await user(`git worktree remove --force '${checkout}'`);
  }
  const row = (work, ours, peer, peerName = peer, most) =>
    timesAsLong(work, spread(times[ours]), peerName, spread(times[peer]), most);
  return [
    row("a new branch: 20,000 files, 300 MB of dependencies", "branch", "by hand", "git worktree add, cp -a", 1),
    row("diff of 5,000 files", "diff", "git diff"),
    row("apply of 5,000 files", "apply", "git apply"),
    row("undo of 5,000 files", "undo", "git restore"),
  ];
}
