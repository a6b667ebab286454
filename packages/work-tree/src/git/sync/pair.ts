import { join } from "node:path";
import { readStoredIfWhole, writeStored } from "@postern/system";
import * as z from "zod";
import type { Notify } from "../../notices.ts";
import type { Owner } from "../git.ts";
import type { GitFiles } from "../git-files.ts";
import { Settings } from "../repository/config-file.ts";
import type { Repository } from "../repository/survey.ts";
import type { Keeper } from "./held-keeper.ts";

/** One of the user's repositories, and the private git folder that a sandbox has in its place. */
export interface Pair {
  repository: Repository;
  inside: GitFiles;
  /** Postern's own folder for this pair, which no sandbox sees. */
  store: string;
  owner: Owner;
  /** The user's folder. */
  workspace: string;
  /** What sandboxes have in its place: a copy, a checkout, or that very folder. */
  tree: string;
  /** The repository's mirror, and the folder in which this pair has the mirror's files for its sandboxes to read. */
  mirror: string;
  borrowed: string;
  /** As a sandbox sees them: the top of the work tree, the git folder, and the borrowed objects. */
  seen: { top: string; gitDir: string; objects: string };
  /** The part of the repository that a sandbox has, from its top. Empty for all of it. */
  prefix: string;
  /** From the repository's top. */
  hidden: string[];
  /** The files that have placeholders, likewise. */
  masked: string[];
  /** The work tree is a private checkout, so HEAD and the index are its own. */
  checkout: boolean;
  /** No sandbox is at work there. */
  idle: boolean;
  notice: Notify;
  keeper?: Keeper | undefined;
}

/** What the two sides had when they last agreed. Whichever differs from it has changed. */
const Agreed = z.object({
  refs: z.record(z.string(), z.string()),
  config: Settings,
  /** Digests: of the files that were copied in, the state of a rebase or merge, and the two indexes. */
  files: z.record(z.string(), z.string()),
  operation: z.string().optional(),
  hostIndex: z.string().optional(),
  insideIndex: z.string().optional(),
  /** The hidden paths that the sandbox's index allows for, and whether it marks any entry as absent. */
  hidden: z.array(z.string()),
  sparse: z.boolean().optional(),
  /** The files with placeholders, whose entries there are marked as unchanged. */
  masked: z.array(z.string()).optional(),
  /** Stashes and detached commits that were kept once, and are not kept again if the user deletes them. */
  kept: z.array(z.string()),
});
export type Agreed = z.infer<typeof Agreed>;

const AGREED = { what: "the agreed state of a private git folder", version: 1, schema: Agreed };

export const nothingAgreed = (): Agreed => ({ refs: {}, config: [], files: {}, hidden: [], kept: [] });
export const readAgreed = ({ store }: Pick<Pair, "store">): Agreed | undefined =>
  readStoredIfWhole(AGREED, join(store, "agreed.json"));
export const saveAgreed = ({ store }: Pick<Pair, "store">, agreed: Agreed): void =>
  writeStored(AGREED, join(store, "agreed.json"), agreed, { fsync: false });
