import { createReadStream, createWriteStream, rmSync } from "node:fs";
import { basename, dirname, join } from "node:path";
import { pipeline } from "node:stream/promises";
import { debugFailure, quote } from "@postern/protocol";
import { readStoredIfWhole, withLock, writeStored } from "@postern/system";
import * as z from "zod/mini";
import { some } from "../../history/wording.ts";
import { GitRefusal, range } from "../git.ts";
import { GitFiles } from "../git-files.ts";
import { InsideRefs } from "../sync/inside-refs.ts";
import { ALTERNATES } from "../sync/lent-files.ts";
import { type Pair, readAgreed } from "../sync/pair.ts";
import { headOf, isId, type Refs } from "../sync/ref-plan.ts";
import { type RoundEnd, runRound } from "../sync/round.ts";
import { Staging } from "../sync/staging.ts";
import { digest } from "../trusted-files.ts";
import { Mirror, objectFilesIn, share } from "./mirror.ts";

const MAX_REFLOG_BYTES = 64 * 1024 * 1024;
const names = z.array(z.string());
const LOAN = {
  what: "the record of the objects that a private git folder borrows",
  version: 1,
  schema: z.object({ generation: z.number(), hiddenInHistory: names }),
};
const HISTORY = {
  what: "the record of hidden files in a history",
  version: 1,
  schema: z.object({ generation: z.number(), tips: names, found: names }),
};

const readLoan = ({ store }: Pair) => readStoredIfWhole(LOAN, join(store, "loan.json"));

/** What to say when a sandbox can read hidden files all the same. It starts no git. */
export function historyNotice(pair: Pair): string | undefined {
  const found = pair.hidden.length > 0 ? (readLoan(pair)?.hiddenInHistory ?? []) : [];
  if (found.length === 0) return undefined;
  const where = pair.repository.id === "." ? "git's history" : `the history of ${quote(pair.repository.top)}`;
  return `hidden, but committed in ${where}, where a sandbox can read it: ${some(found.map(quote), 3)}`;
}

/** Looks only at the commits that are new since it last looked for the same paths. */
async function hiddenInHistory({ hidden, mirror, repository }: Pair, generation: number, tips: string[]) {
  // With such a filter, the history has only cipher text for the files that are withheld.
  const isEncrypted = repository.config.some(([name]) => /^filter\.(git-)?crypt/.test(name));
  if (hidden.length === 0 || tips.length === 0 || isEncrypted) return [];
  const file = join(mirror, `hidden-${digest(`${hidden}`)}.json`);
  const stored = readStoredIfWhole(HISTORY, file);
  const known = stored?.generation === generation ? stored : { tips: [], found: [] };
  if (`${known.tips}` === `${tips}`) return known.found;
  const args = ["log", "--full-history", "--format=", "--name-only", "--no-renames", "-z", "--stdin", "--", ...hidden];
  const { git } = Staging.of({ store: mirror, repository });
  const listed = await git
    .text(["--literal-pathspecs", ...args], { lines: range(tips, known.tips) })
    // A partial clone may lack the trees.
    .catch(debugFailure("looking for hidden files in the history"));
  const found = [...new Set([...known.found, ...(listed ?? "").split("\0").filter(Boolean)])].sort();
  writeStored(HISTORY, file, { generation, tips, found }, { fsync: false });
  return found;
}

/** What the sandbox has that will not follow the user's refs: its stash, its unsent refs and a checkout's HEAD. */
function ownTips(pair: Pair, lent: Refs): string[] {
  const base = new Map(Object.entries(readAgreed(pair)?.refs ?? {}));
  const inside = new InsideRefs(pair.inside);
  const refs = inside.all(base);
  const unsent = [...refs].flatMap(([name, id]) => (id === base.get(name) || id === lent.get(name) ? [] : id));
  return [...inside.stashes(), ...unsent, pair.checkout ? headOf(refs) : undefined].filter(isId);
}

const reflogTips = ({ inside }: Pair): string[] =>
  inside.files("logs").flatMap((path) => inside.text(path, MAX_REFLOG_BYTES)?.match(/\b[0-9a-f]{40,64}(?= )/g) ?? []);

/** Gives the private folder a pack of its own with what `roots` need from `sources` and the mirror's `tips` do not reach. Returns its name. */
async function keepInside(pair: Pair, sources: string[], roots: string[], tips: string[]): Promise<string> {
  const { inside, store, repository } = pair;
  const staging = Staging.of({ store, repository: { ...repository, objects: sources } });
  await staging.mirror(inside);
  const present = [...(await staging.typesOf([...new Set(roots)]))].flatMap(([id, type]) =>
    type === "missing" ? [] : id,
  );
  const outgoing = join(staging.path, "outgoing");
  try {
    const { path } = await staging.pack(range(present, tips), join(outgoing, "kept"));
    for (const file of path ? [path, path.replace(/pack$/, "idx")] : []) {
      const name = join("objects/pack", basename(file));
      if (inside.stat(name)) continue;
      await pipeline(createReadStream(file), createWriteStream("", { fd: inside.create(`${name}.draft`) }));
      inside.rename(`${name}.draft`, name);
    }
    if (path && staging.mayLackBlobs) inside.write(`objects/pack/${basename(path, "pack")}promisor`, { bytes: "" });
    return basename(path, "pack");
  } finally {
    rmSync(outgoing, { recursive: true, force: true });
  }
}

/** Adds the mirror's files to those that the folder borrows. Returns what takes the others away. */
async function lend(pair: Pair, refs: Refs): Promise<() => void> {
  const { mirror, repository, borrowed, owner, notice } = pair;
  const view = new GitFiles(dirname(dirname(borrowed)), owner, join("borrowed", basename(borrowed)));
  const update = async () => {
    const state = await new Mirror(mirror, repository).update(refs);
    for (const folder of new Set(["objects", ...state.files.map(dirname)])) view.makeFolder(folder);
    for (const path of state.files) share(join(mirror, path), join(borrowed, path));
    return { ...state, found: await hiddenInHistory(pair, state.generation, state.tips) };
  };
  const { generation, tips, files, found } = await withLock(join(mirror, "lock"), update, { lapses: true, notice });
  const [loan, wanted] = [readLoan(pair), new Set(files)];
  const leaving = objectFilesIn(view).filter((path) => !wanted.has(path));
  const isRewritten = loan?.generation !== generation;
  if ((isRewritten || leaving.length > 0) && readAgreed(pair)) {
    // Only from what it could read: a folder that borrowed with no record of a loan had all of the user's objects.
    const sources = !loan && readAgreed(pair)?.files[ALTERNATES] ? repository.objects : [join(borrowed, "objects")];
    const own = ownTips(pair, refs);
    for (const roots of isRewritten ? [[...own, ...reflogTips(pair)], own] : [own]) {
      try {
        const name = roots.length > 0 && (await keepInside(pair, sources, roots, tips));
        // With the reflog among its roots, it has all that the earlier ones are still good for.
        const earlier = name !== false && roots !== own ? pair.inside.files("objects/pack") : [];
        for (const path of earlier)
          if (path.includes("/kept-") && !(name && path.includes(name))) pair.inside.remove(path);
        break;
      } catch (error) {
        if (!(error instanceof GitRefusal)) throw error;
        debugFailure("keeping what a sandbox's commits need")(error);
      }
    }
  }
  writeStored(LOAN, join(pair.store, "loan.json"), { generation, hiddenInHistory: found }, { fsync: false });
  return () => {
    for (const path of leaving) view.remove(path);
  };
}

/** A round, with each ref's objects in place before it goes in, and none taken away until no ref of the user's needs it. */
export async function runRoundWithObjects(pair: Pair, last: boolean): Promise<RoundEnd> {
  let takeBack: (() => void) | undefined;
  const end = await runRound(pair, last, async (refs) => {
    takeBack = await lend(pair, refs);
  });
  if (end !== "locked") takeBack?.();
  return end;
}
