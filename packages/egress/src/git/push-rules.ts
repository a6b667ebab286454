import { shellLine } from "@postern/protocol";
import type { RefUpdate } from "./push.ts";

export interface PushRules {
  /** Let forced pushes and deletions through, where a push may go at all. */
  force: boolean;
  /** The branches, or whole names of refs, that may be pushed though the run did not make them. `*` is any text. */
  branches?: string[] | undefined;
}

export const FORCED = "a forced push needs --git-force";

/** Names are bytes on the wire. */
export const refAsText = (ref: string): string => Buffer.from(ref, "latin1").toString();

function matches(pattern: string, name: string): boolean {
  const whole = pattern.startsWith("refs/") ? pattern : `refs/heads/${pattern}`;
  return new RegExp(`^${whole.replace(/[\\^$.+?()[\]{}|]/g, "\\$&").replace(/\*+/g, ".*")}$`, "s").test(name);
}

/**
 * Why an update is refused, whatever its commits. `isNew` says that the server did not have the ref before this run
 * pushed it.
 */
export function refusalOf({ ref, from, to }: RefUpdate, isNew: boolean, { force, branches = [] }: PushRules) {
  // A server on a Mac or on Windows folds case.
  if (/^refs\/+replace\//i.test(ref)) return "refs/replace/ changes what other commits hold, and is never pushed";
  const name = refAsText(ref);
  if (!(isNew && /^refs\/(heads|tags)\//.test(ref)) && !branches.some((pattern) => matches(pattern, name))) {
    // Sent back within the reply, which is bytes too.
    const flag = Buffer.from(shellLine(["--git-push", name.replace(/^refs\/heads\//, "")])).toString("latin1");
    return `this is neither the run's own branch nor a new one, so it needs ${flag}`;
  }
  if (force) return undefined;
  if (!to) return "a deletion needs --git-force";
  return from && ref.startsWith("refs/tags/") ? "moving a tag needs --git-force" : undefined;
}
