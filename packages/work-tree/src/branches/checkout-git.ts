import { randomUUID } from "node:crypto";
import { cpSync, existsSync, rmSync } from "node:fs";
import { join } from "node:path";
import { Git, type GitCall } from "../git/git.ts";

/**
 * Lends git on a checkout's files, with the user's ignore rules and an index of `commit` that no sandbox can write.
 * `checkout` is the private git folder that has it, and `prefix` the part of the repository that it has.
 */
export async function withCheckoutGit<T>(
  { checkout, gitDir, prefix }: Record<"checkout" | "gitDir" | "prefix", string>,
  commit: string,
  work: (git: Pick<Git, "bytes">) => Promise<T>,
): Promise<T> {
  const [known, index] = [join(checkout, "compared/git/index"), join(checkout, `index-${randomUUID()}`)];
  const own = new Git({ gitDir, workTree: join(checkout, "top"), userConfig: true });
  const bytes = (args: string[], call?: GitCall) =>
    own.bytes(["-c", "core.splitIndex=false", ...args], { ...call, env: { GIT_INDEX_FILE: index } });
  // Its times spare git from reading the files that have not changed.
  if (existsSync(known)) cpSync(known, index, { preserveTimestamps: true });
  try {
    await bytes(["read-tree", "--reset", commit]);
    if (prefix) {
      // Git then takes the ignore rules of the folders above from the index.
      const input = new Uint8Array(await bytes(["ls-files", "-z", "--", `:(exclude,literal)${prefix}`]));
      await bytes(["update-index", "--skip-worktree", "-z", "--stdin"], { input });
    }
    return await work({ bytes });
  } finally {
    rmSync(index, { force: true });
  }
}
