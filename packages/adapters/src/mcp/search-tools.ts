import type { SearchResult } from "@postern/client";
import { printable } from "@postern/protocol";
import * as z from "zod";
import { leftOut, path } from "./file-tools.ts";
import { leftOutNote, rowsThatFit } from "./pages.ts";
import { type AddTool, lines } from "./tools.ts";

const SEARCH_MS = 10_000;
const WHY = { limit: "there are more matches than limit", time: "it took too long" };

const searchInput = {
  path: path.optional().describe("Where to search; the work tree if absent"),
  ignoreCase: z.boolean().optional(),
  includeIgnored: z.boolean().optional().describe("Also search what .gitignore names"),
  limit: z.int().min(1).default(200).describe("The most matches to give"),
};

const cutShortBy = z.enum(["limit", "time"]).optional().describe("Why the search ended early, if it did");
const unreadable = z.array(z.string()).optional().describe("What could not be read, and so was not searched");

interface Gaps {
  leftOut: number;
  cutShortBy?: keyof typeof WHY | undefined;
  unreadable?: string[] | undefined;
}

function found<T>({ matches, reason, unreadable }: SearchResult<T>) {
  const { rows, leftOut } = rowsThatFit(matches);
  return { matches: rows, leftOut, cutShortBy: reason, unreadable };
}

const show = (rows: string[], more: Gaps): string =>
  lines(
    rows.join("\n") || "[no matches]",
    leftOutNote(more.leftOut),
    more.cutShortBy && `[cut short, as ${WHY[more.cutShortBy]}: narrow the search]`,
    more.unreadable && `[not searched, since they cannot be read: ${more.unreadable.map(printable).join(", ")}]`,
  );

export function addSearchTools(tool: AddTool): void {
  tool("find", {
    description: "Find files by glob, leaving out what .gitignore names.",
    effect: "reads",
    input: { glob: z.string().describe("Such as src/**/*.ts"), ...searchInput },
    output: { matches: z.array(z.string()), leftOut, cutShortBy, unreadable },
    run: async ({ files }, { glob, ...options }, { signal }) =>
      found(await files.find(glob, { ...options, timeoutMs: SEARCH_MS, signal })),
    show: ({ matches, ...more }) => show(matches.map(printable), more),
  });

  tool("grep", {
    description: "Search text files for a JavaScript regular expression, leaving out what .gitignore names.",
    effect: "reads",
    input: {
      pattern: z.string(),
      glob: z.string().optional().describe("Only these files, such as *.ts"),
      ...searchInput,
    },
    output: {
      matches: z.array(z.object({ path: z.string(), line: z.int(), text: z.string() })),
      leftOut,
      cutShortBy,
      unreadable,
    },
    run: async ({ files }, { pattern, ...options }, { signal }) =>
      found(await files.grep(pattern, { ...options, timeoutMs: SEARCH_MS, signal })),
    show: ({ matches, ...more }) =>
      show(
        matches.map(
          ({ path, line, text }) => `${printable(path)}:${line}:${text.split("\t").map(printable).join("\t")}`,
        ),
        more,
      ),
  });
}
