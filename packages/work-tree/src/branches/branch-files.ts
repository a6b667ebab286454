import { rmSync } from "node:fs";
import { join } from "node:path";
import { tolerate } from "@postern/protocol";
import { readStoredIfWhole, type StoredFormat, writeStored } from "@postern/system";
import * as z from "zod/mini";
import type { Content } from "../files/content.ts";
import { type Entry, lastingStamp, plainEntry } from "../files/entry.ts";
import { disposableKind, isInDependencies } from "../files/names.ts";
import { Side } from "../files/side.ts";
import { nameOf, parentOf, type TreePath, toTreePath } from "../files/tree-path.ts";
import { blobsOf, fields, type Given } from "../git/blobs.ts";
import { Git } from "../git/git.ts";
import { GitFiles } from "../git/git-files.ts";
import type { Pair } from "../git/sync/pair.ts";
import { Staging } from "../git/sync/staging.ts";
import { type Change, type ChangeLog, FOLDER, isSame } from "../history/change-log.ts";
import { Objects } from "../history/objects.ts";
import { foldersOf } from "./ignored-files.ts";

/** A file that git would convert then differs from its blob, and so is stored with its exact bytes. */
const NO_CONVERSIONS = "* -text -filter -ident -working-tree-encoding\n";

/** The paths at which a checkout differed from a commit when a run began. One that was missing has no entry. */
interface Start {
  prefix: string;
  differing: [TreePath, (Entry & { stamp: number }) | null][];
}

const FORMAT: StoredFormat<Start> = {
  what: "the start of a run on a branch",
  version: 1,
  schema: z.object({ prefix: z.string(), differing: z.array(z.custom<Start["differing"][number]>()) }),
};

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
    const own = new GitFiles(new Staging(join(this.#folder, "git"), repository).path);
    own.write("info/attributes", { bytes: NO_CONVERSIONS });
    own.remove("index.lock");
    await this.#git.bytes(["read-tree", "--reset", commit]);
    await this.#git.bytes(["update-index", "-q", "--ignore-submodules", "--refresh"], { accept: [1] });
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
      if (blob) committed.set({ path, ...blob }, now);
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

  /** Each line, with its path from the work tree's top. */
  async #list(prefix: string, args: string[]): Promise<[string, TreePath][]> {
    const listed = await this.#git.bytes(["--literal-pathspecs", "ls-files", "-z", ...args, "--", prefix || "."]);
    const skipped = prefix ? toTreePath(prefix).length + 1 : 0;
    return fields(listed).map((line) => {
      const at = args.includes("--stage") ? line.indexOf("\t") + 1 : 0;
      return [line.slice(0, at), line.slice(at + skipped)];
    });
  }

  async #tracked(prefix: string): Promise<Map<TreePath, { mode: string; id: string }>> {
    const rows = (await this.#list(prefix, ["--stage"])).map(([line, path]) => [path, ...line.split(" ")]);
    return new Map(
      rows.flatMap(([path = "", mode = "", id = ""]) => (mode === "160000" ? [] : [[path, { mode, id }]])),
    );
  }

  /** Ignored files count too, but for what tools can make again. Git does not enter another repository. */
  async #differing(prefix: string): Promise<TreePath[]> {
    const pathsOf = async (...args: string[]) => (await this.#list(prefix, args)).map(([, path]) => path);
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
