import { createHash } from "node:crypto";
import {
  chmodSync,
  constants,
  copyFileSync,
  existsSync,
  linkSync,
  mkdirSync,
  renameSync,
  writeFileSync,
} from "node:fs";
import { basename, dirname, join } from "node:path";
import { tolerate } from "@postern/protocol";
import { readStoredIfWhole, writeStored } from "@postern/system";
import * as z from "zod/mini";
import { type Git, range } from "../git.ts";
import { GitFiles } from "../git-files.ts";
import { valueIn } from "../repository/config-file.ts";
import type { Repository } from "../repository/survey.ts";
import { IndexFile, readIndex } from "../sync/index-file.ts";
import { OPERATION_FILES } from "../sync/operation.ts";
import { headOf, isId, type Refs } from "../sync/ref-plan.ts";
import { Staging } from "../sync/staging.ts";
import { digest, entriesOf, readSmall, statOf } from "../trusted-files.ts";

/** The files of an operation that name commits, and how they do. */
const NAMES_COMMITS = /(head|autostash|onto|todo|done|amend|stopped-sha|rewritten-list|original-commit)$/i;
const COMMIT_NAME = /^(?:[a-z]+ (?:-[cC] )?)?([0-9a-f]{4,64})\b/gm;

const ids = z.array(z.string());
const pack = { files: z.array(z.string()), bytes: z.number() };
const State = z.object({
  /** What the packs depend on beside their tips. */
  basis: z.string(),
  /** Changes whenever history leaves the mirror. */
  generation: z.number(),
  tips: ids,
  /** Each holds what its tips reach and those before it do not. */
  layers: z.array(z.object({ ...pack, tips: ids })),
  /** What only the index and an unfinished operation reach. */
  uncommitted: z.optional(z.object({ ...pack, key: z.string() })),
});
type State = z.infer<typeof State>;
const STATE = { what: "the record of a mirror of git's objects", version: 1, schema: State };

/** The files that are named by their content, in a folder that is laid out as a git folder. */
export const objectFilesIn = (folder: GitFiles): string[] => [...folder.files("objects"), ...folder.files("lfs")];

/** Gives a file that never changes a second name, or on another disk a copy. */
export function share(from: string, to: string): void {
  if (existsSync(to)) return;
  mkdirSync(dirname(to), { recursive: true });
  try {
    linkSync(from, to);
  } catch (error) {
    tolerate("EXDEV", "EPERM", "ENOTSUP", "EMLINK")(error);
    copyFileSync(from, `${to}.draft`, constants.COPYFILE_FICLONE);
    renameSync(`${to}.draft`, to);
  }
}

/** Packs of exactly what some refs, the index and an unfinished operation reach in one of the user's repositories. */
export class Mirror {
  readonly #path: string;
  readonly #repository: Repository;
  readonly #staging: Staging;

  /** The caller keeps other processes out. */
  constructor(path: string, repository: Repository) {
    this.#path = path;
    this.#repository = repository;
    this.#staging = Staging.of({ store: path, repository });
  }

  /** Returns its files, each pack before its index. */
  async update(refs: Refs): Promise<Pick<State, "generation" | "tips"> & { files: string[] }> {
    const state = this.#read();
    const tips = [...new Set([...refs.values()].filter(isId))].sort();
    if (`${tips}` !== `${state.tips}`) await this.#followHistory(state, tips);
    await this.#followUncommitted(state, headOf(refs));
    writeStored(STATE, join(this.#path, "state.json"), state, { fsync: false });
    const folder = new GitFiles(this.#path);
    const keepOnly = (top: string, files: string[]) => {
      const wanted = new Set(files);
      for (const path of folder.files(top)) if (!wanted.has(path)) folder.remove(path);
      return files;
    };
    const files = [...keepOnly("objects", filesOf(state)), ...keepOnly("lfs", await this.#lfsFiles())];
    return { generation: state.generation, tips, files };
  }

  #read(): State {
    const { commonDir } = this.#repository;
    // A partial clone may have fetched the content of commits that are mirrored already.
    const fetched = entriesOf(join(commonDir, "objects/pack")).filter(({ name }) => name.endsWith(".promisor"));
    const basis = digest(`${readSmall(join(commonDir, "shallow"))} ${fetched.map(({ name }) => name)}`);
    const state = readStoredIfWhole(STATE, join(this.#path, "state.json"));
    const isWhole = state?.basis === basis && filesOf(state).every((path) => existsSync(join(this.#path, path)));
    return isWhole ? state : { basis, generation: Date.now(), tips: [], layers: [] };
  }

  async #followHistory(state: State, tips: string[]): Promise<void> {
    const { layers } = state;
    const { lost, boundary } = await this.#lostAmong(tipsOf(layers), tips);
    // Each layer stays larger than all later ones together, so there are few.
    const bytesAfter = (at: number) => layers.slice(at + 1).reduce((sum, { bytes }) => sum + bytes, 0);
    const first = layers.findIndex((one, at) => one.tips.some((id) => lost.has(id)) || one.bytes <= bytesAfter(at));
    const cut = first === -1 ? [] : layers.splice(first);
    // What outlives a rewrite is packed by itself, so that the next rewrite of the same branch is cheap.
    const lasting = lost.size > 0 ? [...tipsOf(cut).filter((id) => !lost.has(id)), ...boundary] : [];
    for (const group of [lasting, tips]) {
      const known = new Set(tipsOf(layers));
      const fresh = [...new Set(group)].filter((id) => !known.has(id));
      if (fresh.length > 0) layers.push({ ...(await this.#pack(range(fresh, [...known]))), tips: fresh });
    }
    state.tips = tips;
    if (lost.size > 0) state.generation++;
  }

  /** Which of `old` are no longer reached, and the commits at which their history joins that of `tips`. */
  async #lostAmong(old: string[], tips: string[]): Promise<{ lost: Set<string>; boundary: string[] }> {
    const current = new Set(tips);
    const gone = old.filter((id) => !current.has(id));
    const types = await this.#staging.typesOf(gone);
    const commits = gone.filter((id) => types.get(id) === "commit");
    const args = ["rev-list", "--boundary", "--ignore-missing", "--stdin"];
    const listed = commits.length > 0 ? await this.#staging.git.lines(args, { lines: range(commits, tips) }) : [];
    return {
      lost: new Set([...gone.filter((id) => types.get(id) !== "commit"), ...listed.filter((line) => /^\w/.test(line))]),
      boundary: listed.flatMap((line) => (line.startsWith("-") ? line.slice(1) : [])),
    };
  }

  async #followUncommitted(state: State, head: string | undefined): Promise<void> {
    const host = new GitFiles(this.#repository.gitDir);
    const index = readIndex(host);
    const files = OPERATION_FILES.flatMap((name) => host.files(name)).filter((path) => NAMES_COMMITS.test(path));
    const named = files.flatMap((path) => [...(host.text(path) ?? "").matchAll(COMMIT_NAME)].map(([, id = ""]) => id));
    const key = digest(JSON.stringify([digest(index?.bytes ?? ""), named, head, state.generation]));
    if (state.uncommitted?.key === key) return;
    const commits = [...(await this.#staging.typesOf(named))].flatMap(([id, type]) => (type === "commit" ? id : []));
    const without = [...(commits.length > 0 ? state.tips : []), ...(head ? [`${head}^{tree}`] : [])];
    const { git } = new IndexFile(this.#staging, "host").fill(index, host);
    state.uncommitted = { ...(await this.#pack(range(commits, without), git)), key };
  }

  async #pack(lines: string[], index?: Git): Promise<{ files: string[]; bytes: number }> {
    const { path } = await this.#staging.pack(lines, join(this.#path, "objects/pack/pack"), { index });
    if (!path) return { files: [], bytes: 0 };
    const endings = this.#staging.mayLackBlobs ? ["pack", "promisor", "idx"] : ["pack", "idx"];
    const files = endings.map((ending) => `objects/pack/${basename(path, ".pack")}.${ending}`);
    for (const file of files.map((name) => join(this.#path, name))) {
      if (!existsSync(file)) writeFileSync(file, "");
      chmodSync(file, 0o444);
    }
    return { files, bytes: statOf(path)?.size ?? 0 };
  }

  /** The LFS objects whose pointers are in the mirror. An object's name and size give its pointer. */
  async #lfsFiles(): Promise<string[]> {
    const { lfsObjects, config } = this.#repository;
    const pointerOf = (path: string) => {
      const text = `version https://git-lfs.github.com/spec/v1\noid sha256:${basename(path)}\nsize ${statOf(join(lfsObjects, path))?.size}\n`;
      const hash = createHash(valueIn(config, "extensions.objectformat") ?? "sha1");
      return hash.update(`blob ${text.length}\0${text}`).digest("hex");
    };
    const paths = new Map(new GitFiles(lfsObjects).files(".").map((path) => [pointerOf(path), path]));
    if (paths.size === 0) return [];
    const own = new Staging(join(this.#path, "lookup"), {
      ...this.#repository,
      objects: [join(this.#path, "objects")],
    });
    const types = await own.typesOf([...paths.keys()]);
    const reached = [...paths].flatMap(([id, path]) => (types.get(id) === "blob" ? path : []));
    for (const path of reached) share(join(lfsObjects, path), join(this.#path, "lfs/objects", path));
    return reached.map((path) => join("lfs/objects", path));
  }
}

const tipsOf = (layers: State["layers"]): string[] => layers.flatMap(({ tips }) => tips);

const filesOf = ({ layers, uncommitted }: State): string[] =>
  [...layers, ...(uncommitted ? [uncommitted] : [])].flatMap(({ files }) => files);
