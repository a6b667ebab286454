/** Refs by their full names, HEAD among them. A value is an object's id, or `ref: NAME`. */
export type Refs = Map<string, string>;

/** A change of one of the user's refs. A side is absent where the ref was. */
export interface RefChange {
  ref: string;
  before?: string | undefined;
  after?: string | undefined;
}

/** One ref on which the two sides differ. */
export interface Move {
  name: string;
  host: string | undefined;
  inside: string | undefined;
  /**
   * `home`: the user's ref takes the sandbox's value. `in`: the other way round. `aside`: as `in`, once the sandbox's
   * value is kept under refs/postern/. `hold`: each side keeps its own, until the user applies the sandbox's.
   */
  way: "home" | "in" | "aside" | "hold";
  /** Why it goes aside, or is held. */
  reason?: string;
}

/** What decides whether a move that could come home must wait for the user. */
export interface Holds {
  /** The user's refs as they are, with nothing that is held. */
  user: Refs;
  /** Every change is held. */
  review: boolean;
  remotes: string[];
  /** The branch that the user put the run on, and the refs that it made. */
  own: { branch: string | undefined; made: Set<string> };
  /** The branches that would lose a commit. */
  forced: Set<string>;
  /** The refs whose commits touch a held path, each with the reason. */
  touching: Map<string, string>;
}

export interface Sides {
  /** What both had when they last agreed. */
  base: Refs;
  /** The user's, with those that are held in their places. */
  host: Refs;
  inside: Refs;
  /** The branches that are checked out in a work tree other than the sandbox's. */
  elsewhere: Set<string>;
  ignoreCase: boolean;
  /** The sandbox has a checkout, so its HEAD is its own. */
  checkout?: boolean;
  /** The refs whose objects did not pass git's checks. */
  refused?: Set<string>;
  /** Absent where nothing is ever held. */
  holds?: Holds | undefined;
}

export const IN_REVIEW = "every change is held for review";

// The rules of `git check-ref-format`, and nothing that was not valid UTF-8.
const BAD_NAME = /[\p{Cc} ~^:?*[\\\ufffd]|\.\.|@\{|\/\/|\/\.|\.lock(\/|$)|[./]$/u;

export const isRefName = (name: string): boolean => name.startsWith("refs/") && !BAD_NAME.test(name);
export const targetOf = (value: string | undefined): string | undefined => /^ref: (.*)/.exec(value ?? "")?.[1];
export const isId = (value: string | undefined): value is string => value !== undefined && !targetOf(value);
export const isBranchOrTag = (name: string): boolean => /^refs\/(heads|tags)\//.test(name);
export const shortName = (name: string): string => name.replace(/^refs\/(heads\/)?/, "");

/** What a value of HEAD names: a branch's ref, or a commit. */
export const namedBy = (head = ""): string => targetOf(head) ?? head;

/** The commit that HEAD names, unless its branch has none yet. */
export const headOf = (refs: Refs): string | undefined => [refs.get(targetOf(refs.get("HEAD")) ?? "HEAD")].find(isId);

function mayComeHome({ name, host, inside }: Omit<Move, "way">): boolean {
  if (name === "HEAD") return isId(inside) || (targetOf(inside)?.startsWith("refs/heads/") ?? false);
  return isBranchOrTag(name) && !targetOf(host) && !targetOf(inside);
}

/** Whether git would take a new branch or tag for something else that the user names so. */
function shadows(name: string, { user, remotes }: Holds): boolean {
  // In any letter case, as some disks find them.
  const short = name.replace(/^refs\/\w+\//, "").toLowerCase();
  const known = [...user.keys()].map((other) => other.toLowerCase());
  const tracked = known.flatMap((other) => /^refs\/remotes\/([^/]+)\//.exec(other)?.[1] ?? []);
  const reserved = [...remotes, ...tracked, "refs", "heads", "tags", "remotes", "postern/held"];
  if (reserved.some((word) => `${short}/`.startsWith(`${word.toLowerCase()}/`))) return true;
  return (
    /^((fetch|orig|merge)_)?head$/.test(short) ||
    (name.startsWith("refs/tags/") && known.includes(`refs/heads/${short}`))
  );
}

function reasonToHold({ name, inside }: Move, holds: Holds): string | undefined {
  const { user, review, own, forced, touching } = holds;
  if (inside === user.get(name)) return undefined;
  if (review) return IN_REVIEW;
  if (touching.has(name) || name === "HEAD") return touching.get(name);
  if (!user.has(name)) return shadows(name, holds) ? "its name would be taken for another's" : undefined;
  if (own.made.has(name)) return undefined;
  if (!inside) return "only what a run made is its own to delete";
  const isForced = name.startsWith("refs/tags/") || (forced.has(name) && name !== own.branch);
  return isForced ? "it was moved by force, and is not the run's own" : undefined;
}

/** Decides, for each ref, which side follows. The user's value never gives way unless the sandbox has seen it. */
export function planRefs({ base, host, inside, elsewhere, ignoreCase, checkout, refused, holds }: Sides): Move[] {
  const fold = (name: string) => `${ignoreCase ? name.toLowerCase() : name}/`;
  const clash = (name: string) => (other: string) =>
    fold(other).startsWith(fold(name)) || fold(name).startsWith(fold(other));
  const deletedInside = (name: string) => !inside.has(name) && base.get(name) === host.get(name);
  const staying = [...host.keys()].filter((name) => !deletedInside(name) || elsewhere.has(name));

  // The files of the user's new branch go in before HEAD does, so a commit on the old one may have them.
  const hasSwitched = !checkout && inside.get("HEAD") === base.get("HEAD") && host.get("HEAD") !== base.get("HEAD");

  function objection(name: string): string | undefined {
    if (host.get(name) !== base.get(name)) return "was changed both here and in the sandbox";
    if (hasSwitched && name === targetOf(base.get("HEAD"))) return "moved in the sandbox while you changed branch";
    if (elsewhere.has(targetOf(inside.get(name)) ?? name)) return "is checked out in another work tree";
    if (!inside.has(name) && name === targetOf(inside.get("HEAD"))) return "is checked out";
    return !host.has(name) && staying.some(clash(name)) ? "clashes with the name of another ref" : undefined;
  }

  const moves = [...new Set([...host.keys(), ...inside.keys()])].flatMap((name): Move[] => {
    const move: Move = { name, host: host.get(name), inside: inside.get(name), way: "in" };
    if (move.host === move.inside || (checkout && name === "HEAD" && move.inside)) return [];
    if (move.inside === base.get(name) || refused?.has(name)) return [move];
    if (!mayComeHome(move)) return move.host === base.get(name) ? [] : [move];
    const objected = objection(name);
    if (objected) return [isId(move.inside) ? { ...move, way: "aside", reason: objected } : move];
    const reason = holds && reasonToHold(move, holds);
    return [reason ? { ...move, way: "hold", reason } : { ...move, way: "home" }];
  });

  // A move that rests on another goes no further than that one.
  const ways = new Map(moves.map(({ name, way }) => [name, way]));
  const isHeld = (name: string) =>
    ways.get(name) === "hold" || (holds && ways.get(name) !== "home" && host.get(name) !== holds.user.get(name));
  const undeleted = [...(holds?.user.keys() ?? [])].filter(
    (name) => isBranchOrTag(name) && !inside.has(name) && isHeld(name),
  );
  function holdIf(move: Move, is: unknown, reason: string): void {
    if (!is || move.way !== "home" || move.inside === holds?.user.get(move.name)) return;
    Object.assign(move, { way: "hold", reason });
    ways.set(move.name, "hold");
  }
  for (const move of moves)
    holdIf(move, move.inside && undeleted.some(clash(move.name)), "it takes the place of a ref whose deletion is held");
  const head = moves.find(({ name }) => name === "HEAD");
  const branch = targetOf(head?.inside);
  if (head && branch) {
    if (!host.has(branch) && ["in", "aside"].includes(ways.get(branch) ?? "")) head.way = "in";
    holdIf(head, isHeld(branch), "that branch is held");
  }
  const current = targetOf(holds?.user.get("HEAD"));
  for (const move of moves)
    holdIf(move, move.name === current && !move.inside && isHeld("HEAD"), "you have it checked out");
  return moves;
}
