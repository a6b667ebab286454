import { createReadStream, createWriteStream, existsSync, mkdirSync, renameSync, rmSync, writeFileSync } from "node:fs";
import { dirname, join } from "node:path";
import { pipeline } from "node:stream/promises";
import { asText, Git, objectionOf, range } from "../git.ts";
import { GitFiles } from "../git-files.ts";
import { formatConfig, isOn, valueIn } from "../repository/config-file.ts";
import { isPartial, type Repository } from "../repository/survey.ts";
import { readSmall } from "../trusted-files.ts";

const MAX_OBJECT_BYTES = 16 * 1024 ** 3;
const OBJECT_FILE = /^objects\/([0-9a-f]{2}\/[0-9a-f]{38,62}|pack\/[a-z]+-[0-9a-f]{40,64}\.pack)$/;
/** Fewer objects than this are stored loose, as a fetch would, so that packs do not pile up. */
const UNPACK_LIMIT = 100;
/** A failure of the machine, which says nothing about the objects. */
const PASSING =
  /no space left|quota|out of memory|too many open files|input\/output|permission|read-only|unable to (create|write)/i;

/** Copies a file out of hostile ground, no further than the size that it had. Returns whether it was there. */
export async function copyOut(folder: GitFiles, path: string, to: string): Promise<boolean> {
  const file = folder.open(path, MAX_OBJECT_BYTES);
  if (!file) return false;
  mkdirSync(dirname(to), { recursive: true });
  await pipeline(createReadStream("", { fd: file.fd, end: file.stats.size }), createWriteStream(to));
  return true;
}

/**
 * A git folder of Postern's own, between a sandbox's and the user's. It borrows the user's objects, and has copies of
 * the sandbox's, so git can examine those under a config that no sandbox wrote.
 */
export class Staging {
  readonly path: string;
  readonly git: Git;
  readonly #repository: Repository;
  /** Whether the user's repository may lack a file's content, and fetch it when needed. */
  readonly mayLackBlobs: boolean;

  /** The one in Postern's folder for a repository. */
  static of({ store, repository }: { store: string; repository: Repository }): Staging {
    return new Staging(join(store, "staging"), repository);
  }

  constructor(path: string, repository: Repository) {
    const { config, objects, commonDir } = repository;
    this.path = path;
    this.#repository = repository;
    this.mayLackBlobs = isPartial(repository);
    this.git = new Git({ gitDir: path, workTree: join(path, "empty"), ownConfig: true });
    for (const folder of ["objects/info", "objects/pack", "refs", "info", "empty"]) {
      mkdirSync(join(path, folder), { recursive: true });
    }
    const settings = formatConfig([
      ["core.repositoryformatversion", "1"],
      ["core.ignorecase", `${isOn(config, "core.ignorecase")}`],
      ["extensions.objectformat", valueIn(config, "extensions.objectformat") ?? "sha1"],
      ...config.filter(([name]) => /^core\.(autocrlf|eol|symlinks|filemode)$/.test(name)),
    ]);
    const files = { HEAD: "ref: refs/heads/none\n", config: settings, "objects/info/alternates": asText(objects) };
    for (const [name, text] of Object.entries(files)) writeFileSync(join(path, name), text);
    const shallow = readSmall(join(commonDir, "shallow"));
    if (shallow) writeFileSync(join(path, "shallow"), shallow);
    else rmSync(join(path, "shallow"), { force: true });
  }

  /** Makes the copies of the sandbox's objects current. A pack's index is made anew, and not believed. */
  async mirror(inside: GitFiles): Promise<void> {
    const own = new GitFiles(this.path);
    const wanted = new Set(inside.files("objects").filter((path) => OBJECT_FILE.test(path)));
    const indexOf = (path: string) => join(this.path, path.replace(/\.pack$/, ".idx"));
    const draft = join(this.path, "draft.pack");
    for (const path of wanted) {
      if (existsSync(indexOf(path)) || !(await copyOut(inside, path, draft))) continue;
      mkdirSync(dirname(indexOf(path)), { recursive: true });
      renameSync(draft, join(this.path, path));
      if (path.endsWith(".pack")) await this.git.text(["index-pack", join(this.path, path)], { accept: [128] });
    }
    for (const path of own.files("objects")) {
      const isCopy = !path.startsWith("objects/info/");
      if (isCopy && !wanted.has(path.replace(/\.(idx|rev)$/, ".pack"))) own.remove(path);
    }
  }

  /** The type of each object; "missing" for one that neither side has. */
  async typesOf(ids: string[]): Promise<Map<string, string>> {
    if (ids.length === 0) return new Map();
    const listed = await this.git.lines(["cat-file", "--batch-check"], { lines: ids });
    return new Map(listed.map((line) => line.split(" ", 2) as [string, string]));
  }

  /**
   * Packs what a `range` reaches, and with the git of an `index` what that does, in a file whose path starts with `prefix`. With `own`,
   * borrowed objects are left out. There is no `path` when there are none, and `lacks` is for a partial clone's gaps.
   */
  async pack(lines: string[], prefix: string, { index, own }: { index?: Git | undefined; own?: boolean } = {}) {
    mkdirSync(dirname(prefix), { recursive: true });
    const [roots, git] = [index ? ["--indexed-objects"] : [], index ?? this.git];
    // Deltas that exist are reused, and no time goes into finding others.
    const effort = own ? ["--local"] : ["--window=0", "--compression=1"];
    const packing = ["pack-objects", "--quiet", "--non-empty", "--delta-base-offset", ...effort];
    // Only `rev-list` can pass over a missing tree.
    const listing = ["rev-list", "--objects", "--missing=print", ...roots, "--stdin"];
    const listed = this.mayLackBlobs ? await git.text(listing, { lines }) : undefined;
    const name = await (listed === undefined
      ? git.text([...packing, "--revs", ...roots, prefix], { lines })
      : git.text([...packing, prefix], { lines: listed.match(/^[0-9a-f]+/gm) ?? [] }));
    return { path: name && `${prefix}-${name}.pack`, lacks: /^\?/m.test(listed ?? "") };
  }

  /** Gives the user's repository all that `tips` need beyond `known`. Returns git's objection, if it has one. */
  async send(tips: string[], known: string[]): Promise<string | undefined> {
    const { git } = this.#repository;
    const lines = range(tips, known);
    const promised = this.mayLackBlobs ? ["--missing=allow-promisor"] : [];
    const promisor = this.mayLackBlobs ? ["-c", "remote.origin.promisor=true"] : [];
    // `--strict` also wants every object that a tree names, which a partial clone does not have.
    const strict = this.mayLackBlobs ? "--fsck-objects" : "--strict";
    const outgoing = join(this.path, "outgoing");
    rmSync(outgoing, { recursive: true, force: true });
    try {
      const { path: inputFile, lacks } = await this.pack(lines, join(outgoing, "pack"), { own: true });
      if (inputFile) {
        // Checked here first, since a check that fails leaves files behind.
        await this.git.text([...promisor, "index-pack", strict, "-o", join(outgoing, "checked.idx"), inputFile]);
        const few = !this.mayLackBlobs && (await objectCount(inputFile)) < UNPACK_LIMIT;
        // What the sandbox fetched with a filter has the gaps that the user's own fetch would have.
        const keeping = ["index-pack", strict, "--stdin", ...(lacks ? ["--promisor"] : [])];
        await git.text(few ? ["unpack-objects", "-q", strict] : keeping, { inputFile });
      }
      // The copies' names were the sandbox's word. Only the user's repository can say that nothing is missing.
      await git.text(["rev-list", "--objects", "--quiet", ...promised, "--stdin"], { lines });
      return undefined;
    } catch (error) {
      if (PASSING.test(objectionOf(error))) throw error;
      return objectionOf(error);
    } finally {
      rmSync(outgoing, { recursive: true, force: true });
    }
  }
}

async function objectCount(pack: string): Promise<number> {
  const [header] = await createReadStream(pack, { end: 11 }).toArray();
  return header.readUInt32BE(8);
}
