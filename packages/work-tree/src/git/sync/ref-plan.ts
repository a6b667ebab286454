/** Refs by their full names, HEAD among them. A value is an object's id, or `ref: NAME`. */
export type Refs = Map<string, string>;

/** One ref on which the two sides differ. */
export interface Move {
  name: string;
  host: string | undefined;
  inside: string | undefined;
  /**
   * `home`: the user's ref takes the sandbox's value. `in`: the other way round. `aside`: as `in`, once the sandbox's
   * value is kept under refs/postern/.
   */
  way: "home" | "in" | "aside";
  /** Why it goes aside. */
  reason?: string;
}

export interface Sides {
  /** What both had when they last agreed. */
  base: Refs;
  host: Refs;
  inside: Refs;
  /** The branches that are checked out in a work tree other than the sandbox's. */
  elsewhere: Set<string>;
  ignoreCase: boolean;
}

// The rules of `git check-ref-format`, and nothing that was not valid UTF-8.
const BAD_NAME = /[\p{Cc} ~^:?*[\\\ufffd]|\.\.|@\{|\/\/|\/\.|\.lock(\/|$)|[./]$/u;

export const isRefName = (name: string): boolean => name.startsWith("refs/") && !BAD_NAME.test(name);
export const targetOf = (value: string | undefined): string | undefined => /^ref: (.*)/.exec(value ?? "")?.[1];
export const isId = (value: string | undefined): value is string => value !== undefined && !targetOf(value);
export const isBranchOrTag = (name: string): boolean => /^refs\/(heads|tags)\//.test(name);
export const shortName = (name: string): string => name.replace(/^refs\/(heads\/)?/, "");

/** The commit that HEAD names, unless its branch has none yet. */
export const headOf = (refs: Refs): string | undefined => [refs.get(targetOf(refs.get("HEAD")) ?? "HEAD")].find(isId);

function mayComeHome({ name, host, inside }: Omit<Move, "way">): boolean {
  if (name === "HEAD") return isId(inside) || (targetOf(inside)?.startsWith("refs/heads/") ?? false);
  return isBranchOrTag(name) && !targetOf(host) && !targetOf(inside);
}

/** Decides, for each ref, which side follows. The user's value never gives way unless the sandbox has seen it. */
export function planRefs({ base, host, inside, elsewhere, ignoreCase }: Sides): Move[] {
  const fold = (name: string) => `${ignoreCase ? name.toLowerCase() : name}/`;
  const deletedInside = (name: string) => !inside.has(name) && base.get(name) === host.get(name);
  const staying = [...host.keys()].filter((name) => !deletedInside(name) || elsewhere.has(name)).map(fold);

  function objection(name: string): string | undefined {
    if (host.get(name) !== base.get(name)) return "was changed both here and in the sandbox";
    if (elsewhere.has(targetOf(inside.get(name)) ?? name)) return "is checked out in another work tree";
    if (!inside.has(name) && name === targetOf(inside.get("HEAD"))) return "is checked out";
    const clashes = (other: string) => other.startsWith(fold(name)) || fold(name).startsWith(other);
    return !host.has(name) && staying.some(clashes) ? "clashes with the name of another ref" : undefined;
  }

  return [...new Set([...host.keys(), ...inside.keys()])].flatMap((name): Move[] => {
    const move = { name, host: host.get(name), inside: inside.get(name) };
    if (move.host === move.inside) return [];
    if (move.inside === base.get(name)) return [{ ...move, way: "in" }];
    if (!mayComeHome(move)) return move.host === base.get(name) ? [] : [{ ...move, way: "in" }];
    const reason = objection(name);
    if (!reason) return [{ ...move, way: "home" }];
    return [isId(move.inside) ? { ...move, way: "aside", reason } : { ...move, way: "in" }];
  });
}
