import { PosternError, printable } from "@postern/protocol";
import * as z from "zod";
import { leftOutNote, type Page, pageAt, pageOfLines, rowsThatFit } from "./pages.ts";
import { type AddTool, done, lines, saysOnly } from "./tools.ts";

export const path = z
  .string()
  .describe("Relative to the work tree, or absolute within it, the home or a temp_dir folder");
export const leftOut = z.int().describe("How many more did not fit into the answer");

const type = z.enum(["file", "directory", "symlink", "other"]);
const MARKS = { directory: "/", symlink: "@", file: "", other: "" };

function showPage({ text, binary, nextOffset, nextLine }: Page): string {
  if (binary) return "[a binary file: look at it with a command]";
  if (nextLine) return `${text}[more follows: read on with startLine ${nextLine}]`;
  return nextOffset ? `${text}\n[more follows: read on with offset ${nextOffset}]` : text || "[empty]";
}

export function addFileTools(tool: AddTool): void {
  tool("read_file", {
    description: "Read a text file, or a range of its lines. A long text comes in pages that say where to read on.",
    effect: "reads",
    input: {
      path,
      startLine: z.int().min(1).optional().describe("The first line to read, counted from 1"),
      endLine: z.int().min(1).optional().describe("The last line to read; the file's last if absent"),
      offset: z.int().min(0).default(0).describe("The first byte to read, in place of lines"),
    },
    output: {
      text: z.string(),
      binary: z.boolean().optional().describe("It is no text file: look at it with a command"),
      nextLine: z.int().optional().describe("More follows: read on with this startLine"),
      nextOffset: z.int().optional().describe("More follows: read on with this offset"),
    },
    async run({ files }, { path, startLine, endLine, offset }, { signal }) {
      if (!startLine && !endLine) return pageAt(files, path, offset, signal);
      if (offset > 0) throw new PosternError("invalid_request", "offset and a range of lines exclude each other");
      return pageOfLines(path, files.readStream(path, { signal }), startLine ?? 1, endLine ?? Number.POSITIVE_INFINITY);
    },
    show: showPage,
  });

  tool("write_file", {
    description: "Create or replace a file, and make its folders.",
    effect: "destroys",
    input: { path, content: z.string() },
    ...saysOnly("done"),
    run: ({ files }, { path, content }, { signal }) => done(files.write(path, content, { signal })),
  });

  tool("edit_file", {
    description: "Replace a piece of a file. oldText is literal, and must occur exactly once.",
    effect: "destroys",
    input: { path, oldText: z.string(), newText: z.string() },
    ...saysOnly("done"),
    run: ({ files }, { path, oldText, newText }, { signal }) => done(files.edit(path, oldText, newText, { signal })),
  });

  tool("stat", {
    description: "Get a path's type, size, permissions, owner and time of change. A link is followed.",
    effect: "reads",
    input: { path },
    output: {
      type,
      size: z.int(),
      mode: z.string().describe("In octal"),
      owner: z.string(),
      modified: z.string(),
      linkTarget: z.string().optional().describe("What the link holds, if the path is one"),
    },
    async run({ files }, { path }, { signal }) {
      const { type, size, mode, owner, modifiedMs, linkTarget } = await files.stat(path, { signal });
      return { type, size, mode: mode.toString(8), owner, modified: new Date(modifiedMs).toISOString(), linkTarget };
    },
    show: ({ type, size, mode, owner, modified, linkTarget }) =>
      lines(
        `${type}, ${size} bytes, mode ${mode}, owner ${printable(owner)}, modified ${modified}`,
        linkTarget && `[through a link to ${printable(linkTarget)}]`,
      ),
  });

  tool("list_dir", {
    description: "List a folder. In the text, folders end in / and links in @.",
    effect: "reads",
    input: { path: path.optional() },
    output: { entries: z.array(z.object({ name: z.string(), type })), leftOut },
    async run({ files }, { path }, { signal }) {
      const all = await files.list(path, { signal });
      const { rows, leftOut } = rowsThatFit(all.map(({ name, type }) => ({ name, type })));
      return { entries: rows, leftOut };
    },
    show: ({ entries, leftOut }) =>
      lines(...entries.map(({ name, type }) => printable(name) + MARKS[type]), leftOutNote(leftOut)) || "[empty]",
  });

  tool("make_dir", {
    description: "Make a folder and its parents.",
    effect: "adds",
    input: { path },
    ...saysOnly("done"),
    run: ({ files }, { path }, { signal }) => done(files.makeDir(path, { signal })),
  });

  tool("remove", {
    description: "Remove a file, a link, or a folder with all that is in it.",
    effect: "destroys",
    input: { path },
    ...saysOnly("done"),
    run: ({ files }, { path }, { signal }) => done(files.remove(path, { signal })),
  });

  tool("temp_dir", {
    description: "Make a temporary folder that the file tools can use, and get its path.",
    effect: "adds",
    input: {},
    output: { path: z.string() },
    run: async ({ files }, _, { signal }) => ({ path: await files.tempDir({ signal }) }),
    show: ({ path }) => path,
  });
}
