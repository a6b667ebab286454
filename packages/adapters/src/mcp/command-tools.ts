import { bounded, type CommandOptions, type CommandResult, type JobReport } from "@postern/client";
import { milliseconds, plainText } from "@postern/protocol";
import * as z from "zod";
import { type AddTool, CONTENT_BYTES, lines, type ToolCall, UNREAD_BYTES } from "./tools.ts";

export const command = z
  .union([z.string(), z.array(z.string())])
  .describe("A line for sh, or a program and its arguments to run with no shell");

export const processInput = {
  cwd: z.string().optional().describe("The working directory; the work tree if absent"),
  env: z.record(z.string(), z.string()).optional().describe("Extra environment variables"),
};

const timeoutMs = milliseconds.default(120_000).describe("Stop the command after this many milliseconds");
const id = z.string().describe("The id that job_start gave");
const truncated = z.boolean().describe("Part of the output was left out");

const streams = z.object({ stdout: z.string(), stderr: z.string(), truncated });
type Streams = z.output<typeof streams>;

/** A short stream leaves its share of the room to the other. */
function fitted(output: Streams): Streams {
  const [out, err] = [plainText(output.stdout), plainText(output.stderr)];
  const roomLeftBy = (other: string) => Math.max(CONTENT_BYTES / 2, CONTENT_BYTES - Buffer.byteLength(other));
  const [stdout, stderr] = [bounded(out, roomLeftBy(err)), bounded(err, roomLeftBy(out))];
  return { stdout, stderr, truncated: output.truncated || stdout !== out || stderr !== err };
}

const showStreams = ({ stdout, stderr }: Streams): string => lines(stdout, stderr && `[stderr]\n${stderr}`);

const ending = streams.extend({
  exitCode: z.int(),
  timedOut: z.boolean(),
  stoppedBy: z.string().optional().describe("Why it was stopped, if it did not end by itself"),
});

const endsACommand = {
  effect: "runs",
  output: ending.shape,
  show: ({ exitCode, stoppedBy, ...output }: z.output<typeof ending>) =>
    lines(showStreams(output), `[exit ${exitCode}${stoppedBy ? `, stopped by ${stoppedBy}` : ""}]`),
} as const;

const report = streams.extend({
  id: z.string(),
  status: z.enum(["running", "exited", "stopped", "timed_out", "failed"]),
  exitCode: z.int().optional(),
  message: z.string().optional(),
});

const reportsAJob = {
  output: report.shape,
  show: ({ id, status, exitCode, message, ...output }: z.output<typeof report>) =>
    lines(showStreams(output), `[${id} ${status}${exitCode === undefined ? "" : `, exit ${exitCode}`}]`, message),
};

const fit = <T extends CommandResult | JobReport>(result: T): T => ({ ...result, ...fitted(result) });

const following = ({ signal, progress }: ToolCall): CommandOptions => ({
  signal,
  maxOutputBytes: CONTENT_BYTES,
  onEvent: (event) => "data" in event && progress.add(event.data),
});

export function addCommandTools(tool: AddTool): void {
  tool("run", {
    description: "Run one command to its end, and get its output and exit code. Several can run at once.",
    input: { command, ...processInput, stdin: z.string().optional(), timeoutMs },
    ...endsACommand,
    run: async (box, { command, ...options }, call) =>
      fit(await box.commands.run(command, { ...options, ...following(call) })),
  });

  tool("git", {
    description: "Run git in the work tree.",
    input: { args: z.array(z.string()).describe('The arguments, such as ["status", "--short"]'), timeoutMs },
    ...endsACommand,
    run: async (box, { args, timeoutMs }, call) => fit(await box.git(args, { timeoutMs, ...following(call) })),
  });

  tool("shell", {
    description: "Run a line in a shell that keeps its folder and variables between calls. One call at a time.",
    effect: "runs",
    input: { command: z.string(), timeoutMs },
    output: {
      output: z.string(),
      exitCode: z.int(),
      timedOut: z.boolean(),
      restarted: z.boolean().describe("The shell has ended, so the next call starts with a fresh folder and variables"),
      truncated,
    },
    async run(box, { command, timeoutMs }, { signal }) {
      const result = await box.shell.run(command, { timeoutMs, signal, maxOutputBytes: CONTENT_BYTES });
      return { ...result, output: plainText(result.output) };
    },
    show: ({ output, exitCode, timedOut, restarted }) =>
      lines(
        output,
        `[exit ${exitCode}${timedOut ? ", stopped by timeout" : ""}]`,
        restarted && "[The shell has ended. The next call starts with a fresh folder and variables.]",
      ),
  });

  tool("job_start", {
    description: "Start a command in the background, such as a server or a long build, and get its id.",
    effect: "runs",
    input: { command, ...processInput, timeoutMs: milliseconds.optional() },
    output: { id: z.string() },
    run: async (box, { command, ...options }) => ({
      id: await box.jobs.start(command, { ...options, maxOutputBytes: UNREAD_BYTES }),
    }),
    show: ({ id }) => id,
  });

  tool("job_collect", {
    description: "Get a job's status, and the output that is new since the last call.",
    effect: "reads",
    input: { id, waitMs: z.int().min(0).optional().describe("Wait up to this many milliseconds for the job to end") },
    ...reportsAJob,
    run: async (box, { id, waitMs }, { signal }) => fit(await box.jobs.collect(id, { waitMs, signal })),
  });

  tool("job_stop", {
    description: "Stop a job and all that it started, and get its last output.",
    effect: "destroys",
    input: { id },
    ...reportsAJob,
    run: async (box, { id }) => fit(await box.jobs.stop(id)),
  });
}
