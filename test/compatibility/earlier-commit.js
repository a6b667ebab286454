import { execa, execaSync } from "execa";
import { unless } from "../rig/engines.js";
import { REPOSITORY } from "../rig/programs.js";
import { scratch } from "../rig/scratch.js";

export function lacksCommit(commit) {
  const { failed } = execaSync("git", ["cat-file", "-e", `${commit}^{commit}`], { cwd: REPOSITORY, reject: false });
  return unless(!failed, `this checkout's history lacks the released commit, ${commit}`);
}

/** Gives the folder in which it was built. */
export async function buildCommit(cleanup, commit) {
  const cwd = scratch(cleanup);
  await execa("git", ["archive", commit], { cwd: REPOSITORY, encoding: "buffer" }).pipe("tar", ["-x"], { cwd });
  await execa("npm", ["ci", "--prefer-offline", "--ignore-scripts", "--no-audit"], { cwd });
  await execa(process.execPath, ["scripts/build.js"], { cwd });
  return cwd;
}
