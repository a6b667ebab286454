import * as z from "zod";
import { commonFields, fileRoots, milliseconds, requestNumber, text } from "./fields.ts";

const path = text.min(1).max(4096).describe("Inside one of the roots; relative to the work tree");
const byteCount = z.int().min(0);
const pattern = text.min(1).max(4096);

const fileFields = {
  op: z.literal("file"),
  sandbox: requestNumber.describe("The open request that holds the sandbox"),
  path,
  roots: fileRoots.optional(),
  stdin: z.literal(false).default(false),
  progress: z.boolean().default(false),
  timeoutMs: milliseconds.optional(),
  ...commonFields,
};

const content = z.literal(true).default(true).describe("The content is req-N.in, up to its eof");
const mode = z.int().min(0).max(0o777).optional().describe("The permissions; an existing file's are kept if absent");

const treeFields = {
  ...fileFields,
  path: path.default("."),
  includeIgnored: z.boolean().default(false).describe("Disregard .gitignore"),
};

const searchFields = {
  ...treeFields,
  ignoreCase: z.boolean().default(false),
  limit: z.int().min(1).max(100_000).default(1000).describe("The most matches to give"),
  budgetMs: milliseconds.default(10_000).describe("After this long, give the matches so far"),
};

/** A file operation inside an open sandbox. The guest carries it out; the watcher only polices and records it. */
export const fileRequest = z.discriminatedUnion(
  "action",
  [
    z.strictObject({
      action: z.literal("read"),
      ...fileFields,
      offset: byteCount.default(0),
      length: byteCount.optional().describe("The most bytes to give; all if absent"),
      maxBytes: byteCount.optional().describe("Fail with too_large instead of giving more than this"),
    }),
    z.strictObject({
      action: z.literal("write"),
      ...fileFields,
      stdin: content,
      mode,
      base64: z.base64().optional().describe("A small content, in place of req-N.in"),
      origin: path.optional().describe("The host's file that the content is from; denied if the profile hides that"),
    }),
    z.strictObject({
      action: z.literal("writeMany"),
      ...fileFields,
      path: z.literal(".").default("."),
      stdin: content,
      files: z.array(z.strictObject({ path, size: byteCount, mode })).describe("Their contents follow each other"),
    }),
    z.strictObject({ action: z.enum(["append", "unpack"]), ...fileFields, stdin: content }),
    z.strictObject({ action: z.enum(["copy", "rename"]), ...fileFields, to: path }),
    z.strictObject({ action: z.literal("edit"), ...fileFields, oldText: z.string().min(1), newText: z.string() }),
    z.strictObject({ action: z.enum(["stat", "exists", "list", "makeDir", "remove", "pack"]), ...fileFields }),
    z.strictObject({
      action: z.literal("tempDir"),
      ...fileFields,
      path: z
        .string()
        .regex(/^\w[\w.-]{0,63}$/, "must be a plain name")
        .default("postern")
        .describe("How the folder's name starts"),
    }),
    z.strictObject({ action: z.literal("find"), ...searchFields, glob: pattern }),
    z.strictObject({ action: z.literal("grep"), ...searchFields, pattern, glob: pattern.optional() }),
    z.strictObject({ action: z.literal("watch"), ...treeFields }),
  ],
  "must be read, write, writeMany, append, edit, stat, exists, list, makeDir, remove, rename, copy, tempDir, pack, unpack, find, grep or watch",
);

export type FileRequest = z.output<typeof fileRequest>;
/** The request of one action, with its defaults filled in. */
export type FileAction<A extends FileRequest["action"]> = Extract<FileRequest, { action: A }>;
