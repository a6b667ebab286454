import { bounded } from "@postern/client";
import { plainText } from "@postern/protocol";
import * as z from "zod";
import { command, processInput } from "./command-tools.ts";
import { type AddTool, CONTENT_BYTES, done, lines, saysOnly, UNREAD_BYTES } from "./tools.ts";

const name = z.string().describe("The terminal's name");
const plain = (output: string): string => bounded(plainText(output), CONTENT_BYTES);

export function addTerminalTools(tool: AddTool): void {
  tool("terminal_open", {
    description: "Start an interactive program, such as a REPL or a debugger, on a named terminal.",
    effect: "runs",
    input: {
      name,
      command,
      ...processInput,
      cols: z.int().optional(),
      rows: z.int().optional(),
      answerQueries: z.boolean().optional().describe("For a program that waits for the cursor's position"),
    },
    output: { name: z.string(), pid: z.int().optional() },
    async run({ terminals }, { name, command, ...options }) {
      const { pid } = await terminals.open(name, command, { ...options, maxOutputBytes: UNREAD_BYTES });
      return { name, pid };
    },
    show: () => "opened",
  });

  tool("terminal_input", {
    description: "Type into a terminal. End a line with a newline; Ctrl-C is the character U+0003.",
    effect: "runs",
    input: { name, text: z.string() },
    ...saysOnly("sent"),
    // Programs in raw mode know Enter only as a carriage return.
    run: ({ terminals }, { name, text }) => done(terminals.input(name, text.replace(/\r?\n/g, "\r"))),
  });

  tool("terminal_read", {
    description: "Get what a terminal has printed since the last read.",
    effect: "reads",
    input: { name, waitMs: z.int().min(0).default(1000).describe("How long to wait if there is nothing yet") },
    output: {
      output: z.string(),
      ended: z.boolean().describe("The process has ended and all is read: close the terminal"),
      exitCode: z.int().optional(),
    },
    async run({ terminals }, { name, waitMs }, { signal }) {
      const output = await terminals.read(name, { waitMs, signal });
      const exitCode = terminals.list().find((terminal) => terminal.name === name)?.exitCode;
      return { output: plain(output ?? ""), ended: output === null, exitCode };
    },
    show({ output, ended, exitCode }) {
      if (!ended) return output || "[no new output]";
      return `[the process has ended${exitCode === undefined ? "" : ` with exit ${exitCode}`}: close the terminal]`;
    },
  });

  tool("terminal_screen", {
    description: "See what a terminal shows now. Use it for full-screen programs.",
    effect: "reads",
    input: { name },
    output: { screen: z.string() },
    run: async ({ terminals }, { name }) => ({ screen: bounded(await terminals.screen(name), CONTENT_BYTES) }),
    show: ({ screen }) => screen || "[blank]",
  });

  tool("terminal_resize", {
    description: "Change a terminal's size.",
    effect: "adds",
    input: { name, cols: z.int(), rows: z.int() },
    ...saysOnly("resized"),
    run: ({ terminals }, { name, cols, rows }) => done(terminals.resize(name, cols, rows)),
  });

  tool("terminal_close", {
    description: "Stop a terminal's program, and get the output that was not read.",
    effect: "destroys",
    input: { name },
    output: { output: z.string() },
    run: async ({ terminals }, { name }) => ({ output: plain(await terminals.close(name)) }),
    show: ({ output }) => lines(output, "[closed]"),
  });
}
