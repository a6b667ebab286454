import { messageOf } from "@postern/protocol";
import type { Git } from "../git/git.ts";
import { gitOn, type History, indexEntries, isBranch, type Move, positionOf } from "./history.ts";

export interface RestoredHistory {
  /** Each ref, with the commit or branch that it now names. A branch that was removed has none. */
  moved: [ref: string, to: string | undefined][];
  /** Whether the index was changed. */
  staged: boolean;
  refused: [ref: string, reason: string][];
}

const REFLOG = ["-m", "postern undo"];

const reversed = ({ moves, head, index }: History): History => ({
  moves: moves.map((move) => ({ ...move, before: move.after, after: move.before })),
  ...(head && { head: { before: head.after, after: head.before } }),
  index: index.map(([path, before, after]) => [path, after, before]),
});

/** Why the branches cannot be moved. They move together or not at all, since a rename is two moves. */
async function obstacles(git: Git, moves: Move[], tips: Record<string, string>, ownHead: string | undefined) {
  const refused: RestoredHistory["refused"] = [];
  for (const { ref, after } of moves) {
    if (tips[ref] !== after) refused.push([ref, "it has moved again since"]);
    else if (ref !== ownHead) {
      const checkout = await git.text(["for-each-ref", "--format=%(worktreepath)", "--count=1", ref]);
      if (after && checkout) refused.push([ref, `it is checked out in ${checkout}`]);
    }
  }
  return refused;
}

/** Entries that were staged again since stay as they are. */
async function restoreIndex(git: Git, changes: History["index"]): Promise<boolean> {
  const now = changes.length > 0 ? await indexEntries(git) : new Map();
  const due = changes.filter(([path, , after]) => (now.get(path) ?? "") === after);
  // Mode 0 takes every stage of a path out.
  const removals = due.map(([path, , after]) => after && `0 ${after.split(" ")[1]}\t${path}\0`);
  const input = Buffer.from([...removals, ...due.map(([, before]) => before)].join(""), "latin1");
  if (due.length > 0) await git.bytes(["update-index", "-z", "--index-info"], { input });
  return due.length > 0;
}

async function putBack(git: Git, { moves, head, index }: History, keptAs: string, result: RestoredHistory) {
  const now = await positionOf(git);
  // If the user has gone to another branch since, HEAD and the index are theirs.
  const here = head && [head.before, head.after].includes(now.head) ? head : undefined;
  const due = moves.filter(({ ref, before }) => isBranch(ref) && now.tips[ref] !== before);
  result.refused = await obstacles(git, due, now.tips, here && now.head);
  if (head && !here && head.before !== head.after) result.refused.push(["HEAD", "it has moved again since"]);
  if (result.refused.length > 0) return;

  // A branch's reflog goes with the branch, so the commits get a ref of their own.
  const kept = moves.flatMap(({ ref, after }) =>
    after ? `update ${keptAs}/${ref.replace("refs/heads/", "")} ${after}` : [],
  );
  if (kept.length > 0 && keptAs) await git.bytes(["update-ref", "--stdin"], { input: `${kept.join("\n")}\n` });
  // First, since it is the step that another git's lock can stop.
  if (here) result.staged = await restoreIndex(git, index);
  const updates = due.map(({ ref, before, after }) => {
    if (!before) return `delete ${ref} ${after}\n`;
    return after ? `update ${ref} ${before} ${after}\n` : `create ${ref} ${before}\n`;
  });
  if (due.length > 0) await git.bytes(["update-ref", ...REFLOG, "--stdin"], { input: updates.join("") });
  result.moved = due.map(({ ref, before }) => [ref, before]);
  if (!here || now.head === here.before) return;
  const command = isBranch(here.before) ? ["symbolic-ref"] : ["update-ref", "--no-deref"];
  await git.bytes([...command, ...REFLOG, "HEAD", here.before]);
  result.moved.push(["HEAD", here.before]);
}

/** Puts the run's branches, HEAD and the index back, unless they have moved again since. With `redo`, forward again. */
export async function restoreHistory(
  gitDir: string,
  history: History,
  { run, redo }: { run: string; redo: boolean },
): Promise<RestoredHistory> {
  const result: RestoredHistory = { moved: [], staged: false, refused: [] };
  try {
    await putBack(gitOn(gitDir), redo ? reversed(history) : history, redo ? "" : `refs/postern/undone/${run}`, result);
  } catch (error) {
    result.refused.push(["HEAD", messageOf(error)]);
  }
  return result;
}
