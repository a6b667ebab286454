/**
 * What one side has at a path, as text that is equal for equal things: `file MODE SIZE SHA256`, `link 0 SIZE SHA256`,
 * `folder MODE`, or empty for nothing. A file that was not read has `?` and its stamp in place of the hash.
 */
export type Version = string;

export const NOTHING: Version = "";

export const isFolder = (version: Version): boolean => version.startsWith("folder");

/**
 * - `agree`: the sides need nothing from each other.
 * - `in`, `home`: the copy takes the user's version, or the user takes the copy's.
 * - `withhold`: the user's version stays out, and the copy has none.
 * - `hold`: the copy's version stays in the copy until the user applies it.
 * - `conflict`: the copy's version is kept aside, and the copy takes the user's.
 */
export type Verdict = "agree" | "in" | "home" | "withhold" | "hold" | "conflict";

export interface Facts {
  user: Version;
  copy: Version;
  /** What each side had when they last agreed. They differ where the copy has placeholders, or a disk keeps no modes. */
  agreed: { user: Version; copy: Version };
  /** No sandbox may see the user's version. */
  hidden?: boolean;
  /** The copy's version may not come home unasked. */
  held?: boolean;
  /** `cache`: the copy's version is never worth keeping for the user. `bookkeeping`: it is not, against one of theirs. */
  disposable?: "cache" | "bookkeeping" | undefined;
  /** The rules have changed since they agreed, so the user's file must be let in afresh. */
  stale?: boolean;
  /** A sandbox may have worked in the copy since they agreed. Otherwise a change there is damage from outside. */
  worked: boolean;
}

/** Decides one path. The user's version gives way only to a sandbox that has seen it. */
export function verdictOn({ user, copy, agreed, hidden, held, disposable, stale, worked }: Facts): Verdict {
  const userChanged = user !== agreed.user;
  const copyChanged = copy !== agreed.copy;
  if (hidden) return copy !== NOTHING && copyChanged && worked ? "hold" : "withhold";
  if (user === copy || (!userChanged && !copyChanged)) return stale && user !== NOTHING ? "in" : "agree";
  if (!copyChanged || !worked) return "in";
  if (!userChanged && !held) return "home";
  if (!userChanged) return disposable === "cache" ? "agree" : "hold";
  return disposable || (isFolder(copy) && (isFolder(user) || user === NOTHING)) ? "in" : "conflict";
}

/** What lies in a folder that only one side has. */
export interface Contents {
  verdicts: Set<Verdict>;
  /** Something in it stays on its side whatever the verdicts, as a hidden file or a socket does. */
  fixed: boolean;
}

/** Decides a path that is a folder on one side only. A folder is never removed from under what is to stay in it. */
export function verdictOnFolder(facts: Facts, { verdicts, fixed }: Contents): Verdict {
  const verdict = verdictOn(facts);
  const { user, copy } = facts;
  if (isFolder(user)) {
    if (verdict === "in" || verdict === "conflict") return verdict;
    if (verdicts.has("in") || verdicts.has("conflict")) return copy === NOTHING ? "in" : "conflict";
    if (verdicts.has("hold")) return "hold";
    if (!fixed) return verdict;
    return copy === NOTHING ? "agree" : "conflict";
  }
  if (verdict === "in" && user === NOTHING) {
    if (verdicts.has("home")) return "home";
    if (verdicts.has("hold")) return "hold";
  }
  // A folder that is made only for held files is held with them.
  return verdict === "home" && verdicts.has("hold") && !verdicts.has("home") ? "hold" : verdict;
}

/** The verdict on a path beneath a folder that the user lacks, once that folder has its own. */
export function verdictBeneath(own: Verdict, folder: Verdict): Verdict {
  if (folder === "home" || (own !== "home" && own !== "hold")) return own;
  return folder === "hold" ? "hold" : "conflict";
}
