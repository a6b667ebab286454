import { randomUUID } from "node:crypto";
import { cpSync, existsSync, rmSync } from "node:fs";
import { join } from "node:path";
import { tolerate } from "@postern/protocol";
import { readStoredIfWhole, writeStored } from "@postern/system";
import * as z from "zod/mini";
import type { Content } from "../files/content.ts";
import { type Entry, lastingStamp, plainEntry } from "../files/entry.ts";
import { disposableKind, isInDependencies } from "../files/names.ts";
import { Side } from "../files/side.ts";
import { foldersOf, nameOf, parentOf, type TreePath } from "../files/tree-path.ts";
import { blobsOf, type Given, givenOf, inWorkTree, listFiles } from "../git/blobs.ts";
import { Git } from "../git/git.ts";
import { GitFiles } from "../git/git-files.ts";
import { markOutside, refreshEntries } from "../git/index-entries.ts";
import type { Pair } from "../git/sync/pair.ts";
import { Staging } from "../git/sync/staging.ts";
import { type Change, type ChangeLog, FOLDER, isSame } from "../history/change-log.ts";
import { Objects } from "../history/objects.ts";

/** A file that git would convert then differs from its blob, and so is stored with its exact bytes. */
const NO_CONVERSIONS = "* -text -filter -ident -working-tree-encoding\n";

const StampedEntry = z.object({
  kind: z.enum(["file", "link", "folder"]),
  mode: z.number(),
  size: z.number(),
  id: z.optional(z.string()),
  stamp: z.number(),
});

/** The paths at which a checkout differed from a commit when a run began. One that was missing has no entry. */
const Start = z.object({ prefix: z.string(), differing: z.array(z.tuple([z.string(), z.nullable(StampedEntry)])) });
type Start = z.infer<typeof Start>;

const FORMAT = { what: "the start of a run on a branch", version: 1, schema: Start };

/**
 * Finds what a run changes in a branch's checkout. Git compares the files with a commit, through an index that no
 * sandbox can write, so only those that differ from it are ever read or stored.
 */
export class BranchFiles {
  readonly #folder: string;
  readonly #top: string;
  readonly #git: Git;
  readonly #objects: Objects;

  /** `checkout` is the private git folder that has it. */
  constructor(checkout: string) {
    this.#folder = join(checkout, "compared");
    this.#top = join(checkout, "top");
    this.#git = new Git({ gitDir: join(this.#folder, "git"), workTree: this.#top, ownConfig: true });
    this.#objects = new Objects(join(this.#folder, "objects"));
  }

  /** Has git learn which files are as `commit` has them. The first time, it reads them all. */
  async index({ repository }: Pair, commit: string): Promise<void> {
    const own = new GitFiles(new Staging(this.#git.place.gitDir, repository).path);
    own.write("info/attributes", { bytes: NO_CONVERSIONS });
    own.remove("index.lock");
    await this.#git.bytes(["read-tree", "--reset", commit]);
    await refreshEntries(this.#git);
  }

  /** Notes how the files are now. `commit` is one of the user's repository, the nearer to them the better. */
  async begin(pair: Pair, commit: string): Promise<void> {
    const { prefix } = pair;
    await this.index(pair, commit);
    const known = new Map(this.#start()?.differing);
    rmSync(join(this.#folder, "start.json"), { force: true });
    using side = new Side(join(this.#top, prefix));
    const differing: Start["differing"] = [];
    for (const path of await this.#differing(prefix)) {
      const [found, before] = [side.findExactly(path), known.get(path)];
      if (!found || found.kind === "folder") differing.push([path, null]);
      else if (before?.stamp === found.stamp) differing.push([path, before]);
      else {
        const stored = await this.#objects.store(side, path).catch(tolerate("EACCES"));
        if (stored) differing.push([path, { ...plainEntry(stored), stamp: lastingStamp(stored.found) }]);
      }
    }
    writeStored(FORMAT, join(this.#folder, "start.json"), { prefix, differing }, { fsync: false });
    this.#objects.keepOnly(differing.map(([, entry]) => entry?.id));
  }

  /** Makes `log` list all that has changed since `begin`, with the earlier contents. It can be called again. */
  async compare(log: ChangeLog): Promise<void> {
    const start = this.#start();
    if (!start) return;
    using side = new Side(join(this.#top, start.prefix));
    const [earlier, tracked] = [new Map(start.differing), await this.#tracked(start.prefix)];
    const [changes, committed] = [new Map<TreePath, Change>(), new Map<Given, Entry | undefined>()];
    async function note(path: TreePath, content: Content | undefined, now: Entry | undefined): Promise<void> {
      const [before, after] = [content && plainEntry(content), now && plainEntry(now)];
      if (isSame(before, after)) return;
      if (content && !log.objects.has(content)) await log.objects.put(content);
      changes.set(path, { path, before, after });
    }
    for (const path of new Set([...earlier.keys(), ...(await this.#differing(start.prefix))])) {
      const [found, was] = [side.findExactly(path), earlier.get(path)];
      if (was && was.stamp === found?.stamp) continue;
      const isFile = found !== undefined && found.kind !== "folder";
      const now = isFile ? await side.identify(path).catch(tolerate("EACCES", "ENOENT")) : undefined;
      if (isFile && !now) continue;
      const blob = earlier.has(path) ? undefined : tracked.get(path);
      if (blob) committed.set({ ...blob, path }, now);
      else {
        using content = was ? this.#objects.open(was) : undefined;
        await note(path, content, now);
      }
    }
    for await (const [given, content] of blobsOf(this.#git, [...committed.keys()], Infinity))
      await note(given.path, content, committed.get(given));
    const had = foldersOf([...tracked.keys(), ...earlier.keys()].filter((path) => earlier.get(path) !== null));
    for (const path of foldersOf([...changes.keys()])) {
      const [found, file] = [side.findExactly(path), changes.get(path)];
      if (had.has(path) === (found?.kind === "folder")) continue;
      changes.set(
        path,
        had.has(path)
          ? { path, before: FOLDER, after: file?.after }
          : { path, before: file?.before, after: found && plainEntry(found) },
      );
    }
    log.reload();
    for (const { path } of log.all()) if (!changes.has(path)) log.set(path, []);
    for (const [path, change] of changes)
      if (JSON.stringify(log.of(path)[0]?.after) !== JSON.stringify(change.after) || log.of(path).length === 0)
        log.set(path, [change]);
  }

  #start(): Start | undefined {
    return readStoredIfWhole(FORMAT, join(this.#folder, "start.json"));
  }

  async #tracked(prefix: string): Promise<Map<TreePath, Given>> {
    const blobs = (await listFiles(this.#git, prefix, ["--stage"]))
      .map(givenOf)
      .filter(({ mode }) => mode !== "160000");
    return new Map(blobs.flatMap((blob) => inWorkTree(prefix, blob.path).map((path) => [path, blob])));
  }

  /** Ignored files count too, but for what tools can make again. Git does not enter another repository. */
  async #differing(prefix: string): Promise<TreePath[]> {
    const pathsOf = async (...args: string[]) =>
      (await listFiles(this.#git, prefix, args)).flatMap((path) => inWorkTree(prefix, path));
    const [modified, others] = await Promise.all([
      pathsOf("--modified"),
      pathsOf("--others", "--exclude=node_modules/"),
    ]);
    const marked = others.flatMap((path) =>
      nameOf(path) === "CACHEDIR.TAG" && parentOf(path) ? `${parentOf(path)}/` : [],
    );
    const isBulk = (path: TreePath) =>
      isInDependencies(path) || disposableKind(path) === "cache" || marked.some((folder) => path.startsWith(folder));
    return [...modified, ...others.filter((path) => !path.endsWith("/") && !isBulk(path))];
  }
}

/**
 * Lends git on a checkout's files, with the user's ignore rules and an index of `commit` that no sandbox can write.
 * `checkout` is the private git folder that has it, and `prefix` the part of the repository that it has.
 */
export async function withCheckoutGit<T>(
  { checkout, gitDir, prefix }: Record<"checkout" | "gitDir" | "prefix", string>,
  commit: string,
  work: (git: Git) => Promise<T>,
): Promise<T> {
  const [known, index] = [join(checkout, "compared/git/index"), join(checkout, `index-${randomUUID()}`)];
  const git = new Git({ gitDir, workTree: join(checkout, "top"), userConfig: true, index });
  // Its times spare git from reading the files that have not changed.
  if (existsSync(known)) cpSync(known, index, { preserveTimestamps: true });
  try {
    await git.bytes(["read-tree", "--reset", commit]);
    // Git then takes the ignore rules of the folders above from the index.
    await markOutside(git, prefix);
    return await work(git);
  } finally {
    rmSync(index, { force: true });
  }
}
