import { codeOf, messageOf, printable, shellLine } from "@postern/protocol";
import type { Obstacle } from "../files/carrier.ts";
import { parentOf, type TreePath, textOf } from "../files/tree-path.ts";
import type { Change } from "../history/change-log.ts";
import { namesOf, shown, some } from "../history/wording.ts";

/** Something to tell the user. `fails`: work of a sandbox's is not where they expect it, so exit 0 would mislead. */
export interface Notice {
  text: string;
  fails?: boolean;
}

const CAUSES: Record<string, string> = {
  EACCES: "permission was refused",
  EPERM: "permission was refused",
  EROFS: "the disk is read-only",
  ENOSPC: "the disk is full",
  EDQUOT: "the disk's quota is used up",
  EEXIST: "something else has its name, perhaps in another spelling",
  EFBIG: "it is too large",
  ENAMETOOLONG: "its path is too long",
  ENOTEMPTY: "the folder is not empty",
  changed: "it kept changing",
  database_open: "the database is open on this machine",
  database_open_inside: "the database is open in a sandbox",
};

function grouped<T>(items: Iterable<T>, keyOf: (item: T) => string): T[][] {
  const groups = new Map<string, T[]>();
  for (const item of items) if (!groups.get(keyOf(item))?.push(item)) groups.set(keyOf(item), [item]);
  return [...groups.values()];
}

export const heldText = (reason: string, names: string): string =>
  `held, since ${reason}: ${names} (postern diff shows it, and postern apply brings it home)`;

export function keptNotices(kept: Change[]): Notice[] {
  return grouped(
    kept,
    ({ waits, after }) => `${waits?.state} ${waits?.reason} ${waits?.state === "conflict" && after?.id !== undefined}`,
  ).map((changes) => {
    const [{ waits, after, path }] = changes as [Change];
    const [names, reason] = [some(namesOf(changes)), printable(waits?.reason ?? "")];
    if (waits?.state === "held") return { text: heldText(reason, names) };
    if (!after?.id)
      return { text: `the sandbox's change to ${names} did not come home, since ${reason}: yours stays`, fails: true };
    const command =
      changes.length === 1 ? printable(shellLine(["postern", "apply", textOf(path)])) : "postern apply PATH";
    const wayOut = `yours stays; postern diff shows the sandbox's, and ${command} takes it`;
    return { text: `the sandbox's ${names} did not come home, since ${reason}: ${wayOut}`, fails: true };
  });
}

export const causeOf = (error: unknown): string => CAUSES[codeOf(error) ?? ""] ?? printable(messageOf(error));

/** `tree` is where the copy lies. */
export function obstacleNotices(obstacles: [TreePath, Obstacle][], tree: string): Notice[] {
  return grouped(obstacles, ([, { way, error }]) => `${way} ${causeOf(error)}`).map((group) => {
    const [[path, { way, error }]] = group as [[TreePath, Obstacle]];
    const [names, code] = [some(group.map(([one]) => shown(one))), codeOf(error) ?? ""];
    const fault = `${names} ${way === "in" ? "could not go into the sandbox" : "could not come home"}, since ${causeOf(error)}`;
    if (code.startsWith("database_open")) {
      const folder = printable(shellLine([textOf(parentOf(path)) || "FOLDER"]));
      const wayOut = `it crosses once it is closed; to use it on both sides at once, keep it in a folder and pass --share ${folder}`;
      return { text: `${fault}: ${wayOut}`, fails: way === "home" && code === "database_open" };
    }
    if (way === "in") return { text: fault };
    return {
      text: `${fault}: it waits in ${printable(tree)}, and comes home with the next run once that is mended`,
      fails: true,
    };
  });
}

export const omittedNotice = (folders: TreePath[]): Notice => ({
  text: `too large to copy, so the sandbox lacks ${some(folders.map((path) => `${shown(path)}/`))}: pass ${printable(shellLine(["--share", textOf(folders[0] ?? "")]))} to mount it live, unprotected; until then nothing that is written there comes home`,
});

export const worktreeNotice = (folders: TreePath[], tree: string): Notice => ({
  text: `only commits come home from the sandbox's git worktree ${some(folders.map(shown))}: its files stay in ${printable(tree)}`,
});

export function withheldNotice(masked: { path: TreePath; whole: boolean }[]): Notice {
  const named = (whole: boolean) => some(masked.flatMap((one) => (one.whole === whole ? shown(one.path) : [])).sort());
  const parts = [named(true), named(false) && `the secret values in ${named(false)}`].filter(Boolean);
  return { text: `withheld from the sandbox: ${parts.join("; ")} (--show PATH or --show NAME lets one in)` };
}
