import { CLIENT_INFO_META_KEY, type McpServer, type ServerContext } from "@modelcontextprotocol/server";
import { bounded, type Sandbox } from "@postern/client";
import { codeOf, messageOf, plainText } from "@postern/protocol";
import * as z from "zod";
import { Progress } from "./progress.ts";
import type { SandboxSource } from "./sandbox-source.ts";

/** What a tool may put in an answer, before its notes. About 8,000 tokens. */
export const CONTENT_BYTES = 30_000;
/** What is kept of a job or a terminal between two calls. Its escape sequences go before it is cut to an answer. */
export const UNREAD_BYTES = 1024 * 1024;
const ANSWER_BYTES = 32 * 1024;
const REPLACED = "The sandbox was lost, so this is a new one: its shell, terminals, jobs and /tmp are fresh.";

const notices = z.array(z.string()).optional().describe("What Postern says, such as that a file is held");

/** What a tool does to the sandbox, by which a client decides whether to ask its user first. */
const HINTS = {
  reads: { readOnlyHint: true, destructiveHint: false, openWorldHint: false },
  adds: { readOnlyHint: false, destructiveHint: false, openWorldHint: false },
  destroys: { readOnlyHint: false, destructiveHint: true, openWorldHint: false },
  /** Anything that a program can, which includes the hosts that the proxy allows. */
  runs: { readOnlyHint: false, destructiveHint: true, openWorldHint: true },
};

export interface ToolCall {
  /** Aborted when the client cancels. */
  signal: AbortSignal;
  progress: Progress;
}

interface Definition<Input extends z.ZodRawShape, Output extends z.ZodRawShape> {
  description: string;
  effect: keyof typeof HINTS;
  input: Input;
  output: Output;
  /** Gives the structured result. Some clients show a model nothing else, so it must be complete and bounded. */
  run(box: Sandbox, input: z.output<z.ZodObject<Input>>, call: ToolCall): Promise<z.output<z.ZodObject<Output>>>;
  /** The same result as text. */
  show(result: z.output<z.ZodObject<Output>>): string;
}

export type AddTool = <Input extends z.ZodRawShape, Output extends z.ZodRawShape>(
  name: string,
  definition: Definition<Input, Output>,
) => void;

/** Joins the parts that are there, each starting on its own line. */
export const lines = (...parts: (string | false | undefined)[]): string =>
  parts.reduce<string>((text, part) => (part ? `${text}${text && !text.endsWith("\n") ? "\n" : ""}${part}` : text), "");

/** For a tool with nothing to report: its `output` and `show`, and the end of its `run`. */
export const saysOnly = (word: string) => ({ output: { done: z.literal(true) }, show: () => word });
export const done = (work: Promise<unknown>) => work.then(() => ({ done: true as const }));

/** Since protocol 2026-07-28 a client names itself in each request; before that it did so once. */
const clientNameOf = ({ server }: McpServer, { mcpReq }: ServerContext): string | undefined =>
  (Object(mcpReq.envelope)[CLIENT_INFO_META_KEY] ?? server.getClientVersion())?.name;

/** Every tool answers with a structured result and one bounded text, and a failure with its code and message. */
export function toolsOf(server: McpServer, source: SandboxSource): AddTool {
  return (name, { description, effect, input, output, run, show }) => {
    const inputSchema: z.ZodType = z.strictObject(input);
    const outputSchema: z.ZodType = z.object({ ...output, notice: z.string().optional(), notices });
    const config = { description, inputSchema, outputSchema, annotations: HINTS[effect] };
    server.registerTool(name, config, async (given, context: ServerContext) => {
      const { signal } = context.mcpReq;
      const progress = new Progress(context);
      let notice: string | undefined;
      const answer = (text: string) => [
        { type: "text" as const, text: bounded(lines(notice && `[${notice}]`, text), ANSWER_BYTES) },
      ];
      try {
        const { sandbox, replaced } = await source.get(clientNameOf(server, context));
        if (replaced) notice = REPLACED;
        signal.throwIfAborted();
        const result = await run(sandbox, given as never, { signal, progress });
        const told = source.takeNotices();
        const structuredContent = { ...result, notice, notices: told.length > 0 ? told : undefined };
        return { content: answer(lines(show(result), ...told)), structuredContent };
      } catch (error) {
        // A command that ran, but whose work did not come home, has output too.
        const { stdout, stderr } = Object(Object(error).result);
        const failure = `${codeOf(error) ?? "error"}: ${messageOf(error)}`;
        const told = source.takeNotices().filter((notice) => !failure.includes(notice));
        return { content: answer(lines(failure, plainText(lines(stdout, stderr)), ...told)), isError: true };
      } finally {
        progress.end();
      }
    });
  };
}
