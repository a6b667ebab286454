import {
  closeSync,
  constants,
  ftruncateSync,
  mkdirSync,
  opendirSync,
  openSync,
  rmSync,
  writeFileSync,
  writeSync,
} from "node:fs";
import { join } from "node:path";
import { namesIn, readStoredIfWhole, type StoredFormat, shareOwner, writeStored } from "@postern/system";
import * as z from "zod/mini";
import { digest } from "../git/trusted-files.ts";
import type { Subject } from "./recorder.ts";

const MOST_TRIPWIRE_TRIES = 200;
const OPEN_RECORD_BYTES = 64;
const paths = z.array(z.string());

const policySchema = z.object({
  /** The entries of the `hide` setting. */
  hide: paths,
  /** The entries of the `show` setting: paths, globs and variables' names. */
  show: z.optional(paths),
  /** Where the proxy's keys are, never the keys. `bound` are the variables whose values it puts in for placeholders. */
  keys: z.optional(z.object({ variables: paths, files: paths, bound: paths })),
  /** Where something else is mounted, from the work tree's top. */
  apart: paths,
  /** Paths of the user's own that their machine acts on: Postern's config, and the folders on their `PATH`. */
  guarded: paths,
  holdsDependencies: z.boolean(),
  /** Every change is held. */
  review: z.boolean(),
});

/** What a copy's sandboxes may see, and what of theirs comes home unasked. Plain data. */
export type CopyPolicy = z.infer<typeof policySchema>;

/** What both a copy and a checkout store, so that another process can finish their work. */
export const placeFields = {
  workspace: z.string(),
  /** Where its sandboxes have it. */
  workPath: z.string(),
  owner: z.object({ uid: z.number(), gid: z.number() }),
  policy: policySchema,
};

const aboutSchema = z.object({
  ...placeFields,
  /** Names the rules by which its files were let in. */
  admitted: z.optional(z.string()),
  /** A sandbox may have changed it since the two sides last agreed on everything. */
  worked: z.boolean(),
  /** The run that works there, for whoever has to begin its record after a kill. */
  subject: z.optional(z.custom<Subject>()),
  /** What the user's HEAD was, when files last crossed. */
  head: z.optional(z.string()),
  /** When each side's last whole scan began, by a clock that then showed `boot` as the time of the machine's start. */
  scanned: z.optional(
    z.object({
      boot: z.number(),
      /** The inode of the user's folder. Another that takes its place keeps its files' old change times. */
      top: z.optional(z.number()),
      user: z.number(),
      copy: z.number(),
      /** What those scans found that did not cross, and must be looked at again however old it is. */
      left: paths,
    }),
  ),
  /** The paths whose loss shows that the copy is being deleted from outside. */
  tripwires: paths,
});

/** What is stored about one copy. It is enough to finish the work of a process that was killed. */
export type About = z.infer<typeof aboutSchema>;

const FORMAT: StoredFormat<About> = { what: "the description of a copy", version: 1, schema: aboutSchema };

/** Holds the copies of one work tree, each in a folder that is named by a number. */
export const copiesFolder = (root: string, workspace: string): string => join(root, "copies", digest(workspace));

export const readAbout = (folder: string): About | undefined => readStoredIfWhole(FORMAT, join(folder, "about.json"));

export function writeAbout(folder: string, about: About): void {
  writeStored(FORMAT, join(folder, "about.json"), about, { fsync: false });
  shareOwner(join(folder, "about.json"));
}

const OPEN_RECORD = {
  what: "the name of a copy's open record",
  version: 1,
  schema: z.object({ id: z.optional(z.string()) }),
};

/** The id of the run's record that is open. A damaged file, as after a power cut, names none. */
export const readOpenRecord = (folder: string): string | undefined =>
  readStoredIfWhole(OPEN_RECORD, join(folder, "record.json"))?.id;

/** Each request changes it twice, and replacing a file costs ext4 a write to disk. So one write overwrites it in place. */
export function writeOpenRecord(folder: string, id: string | undefined): void {
  const path = join(folder, "record.json");
  const fd = openSync(path, constants.O_WRONLY | constants.O_CREAT, 0o600);
  try {
    writeSync(fd, JSON.stringify({ version: OPEN_RECORD.version, id }).padEnd(OPEN_RECORD_BYTES));
    ftruncateSync(fd, OPEN_RECORD_BYTES);
  } finally {
    closeSync(fd);
  }
  shareOwner(path);
}

export function copiesIn(folder: string): string[] {
  const numbers = namesIn(folder).filter((name) => /^\d+$/.test(name));
  return numbers.sort((one, other) => Number(one) - Number(other)).map((name) => join(folder, name));
}

function isListedFirst(folder: string, name: string): boolean {
  const listing = opendirSync(folder);
  try {
    for (let entry = listing.readSync(); entry && entry.name !== "tree"; entry = listing.readSync()) {
      if (entry.name === name) return true;
    }
    return false;
  } finally {
    listing.closeSync();
  }
}

/**
 * Makes `tree`, and files that a recursive deletion of `folder` meets before it, whether it goes by the alphabet or by
 * the disk's own order. While they are there, a file that has gone from `tree` was not deleted that way.
 */
export function makeTree(folder: string): string[] {
  const make = (number: number) => {
    writeFileSync(join(folder, `intact-${number}`), "");
    return `intact-${number}`;
  };
  const first = make(0);
  mkdirSync(join(folder, "tree"), { recursive: true });
  for (let number = 1; number < MOST_TRIPWIRE_TRIES && !isListedFirst(folder, first); number++) {
    const name = make(number);
    if (isListedFirst(folder, name)) return [first, name];
    rmSync(join(folder, name));
  }
  return [first];
}
