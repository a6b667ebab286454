// A sandbox for Vercel's AI SDK, where `box` is from `postern.open({ fileRoots: ["/"] })`:
//   generateText({ model, prompt, tools: (await bashTools(box)).tools })
//   generateText({ model, prompt, tools, experimental_sandbox: sandboxSession(box) })
import { posix } from "node:path";
import { Readable } from "node:stream";
import type { Experimental_SandboxSession as Session } from "ai";
import { type CreateBashToolOptions, createBashTool } from "bash-tool";
import { type CommandEvent, NoSuchFile, type Sandbox } from "postern";

/** bash-tool's `bash`, `readFile` and `writeFile`, in the work tree. The image must have bash. */
export const bashTools = ({ commands, files, cwd }: Sandbox, options: CreateBashToolOptions = {}) =>
  createBashTool({
    destination: cwd,
    ...options,
    sandbox: {
      async executeCommand(command: string) {
        const { stdout, stderr, exitCode } = await commands.run(["bash", "-c", command], { timeoutMs: 120_000 });
        return { stdout, stderr, exitCode };
      },
      readFile: (path: string) => files.read(path),
      writeFiles: (all: { path: string; content: string | Buffer }[]) => files.writeMany(all),
    },
  });

const orNull = <T>(work: Promise<T>) =>
  work.catch((error) => (error instanceof NoSuchFile ? null : Promise.reject(error)));

export function sandboxSession({ commands, files, cwd }: Sandbox): Session {
  type Start = Parameters<Session["run"]>[0] & { stdin?: boolean };
  type Place = { path: string; abortSignal?: AbortSignal };
  const process = ({ workingDirectory, env, abortSignal }: Start) => ({
    cwd: workingDirectory,
    env,
    signal: abortSignal,
  });
  const withReason = <T>(work: Promise<T>, { abortSignal }: Start) =>
    work.catch((error) => Promise.reject(abortSignal?.aborted ? abortSignal.reason : error));
  const stat = ({ path, abortSignal: signal }: Place) => orNull(files.stat(path, { signal }));
  const list = ({ path, abortSignal: signal }: Place) => orNull(files.list(path, { signal }));
  const read = ({ path, abortSignal: signal }: Place) => orNull(files.read(path, { encoding: "bytes", signal }));

  async function spawn(start: Start) {
    // Unbounded, since a caller may wait for the end before it reads.
    const streams = { stdout: new Readable({ read() {} }), stderr: new Readable({ read() {} }) };
    const onEvent = (event: CommandEvent<Uint8Array>) => "data" in event && streams[event.type].push(event.data);
    const options = { ...process(start), stdin: start.stdin ? undefined : "", maxOutputBytes: 0, onEvent };
    const handle = await withReason(commands.spawn(start.command, { ...options, encoding: "bytes" }), start);
    const ended = withReason(handle.wait(), start).then((result) => {
      if (result.stoppedBy === "output_limit") throw new Error("the output is cut short: it passed the host's limit");
      return result;
    });
    void Promise.allSettled([ended]).then(() => Object.values(streams).map((stream) => stream.push(null)));
    return {
      pid: handle.pid,
      stdout: ReadableStream.from(streams.stdout),
      stderr: ReadableStream.from(streams.stderr),
      ...(start.stdin && { stdin: new WritableStream({ write: handle.write, close: handle.endInput }) }),
      wait: async () => ({ exitCode: (await ended).exitCode }),
      kill: () => handle.kill(),
    };
  }

  return {
    description: `A Linux sandbox. The work tree is ${cwd}, where commands start.`,
    spawn: spawn as Session["spawn"],
    async run(start) {
      const { exitCode, stdout, stderr } = await withReason(commands.run(start.command, process(start)), start);
      const most = start.maxOutputLength;
      const lengths = most && { stdoutLength: stdout.length, stderrLength: stderr.length };
      return { exitCode, stdout: stdout.slice(0, most), stderr: stderr.slice(0, most), ...lengths };
    },
    readFile: async (place) =>
      (await stat(place)) && ReadableStream.from(files.readStream(place.path, { signal: place.abortSignal })),
    readBinaryFile: read,
    async readTextFile({ encoding = "utf-8", startLine, endLine, ...place }) {
      const text = /^utf-?8$/i.test(encoding)
        ? await orNull(files.read(place.path, { signal: place.abortSignal }))
        : await read(place).then((bytes) => bytes && Buffer.from(bytes).toString(encoding as BufferEncoding));
      if (text === null || !(startLine || endLine)) return text;
      const lineEnd = text.includes("\r\n") ? "\r\n" : "\n";
      return text
        .split(lineEnd)
        .slice((startLine ?? 1) - 1, endLine)
        .join(lineEnd);
    },
    writeFile: ({ path, content, abortSignal: signal }) => files.write(path, content, { signal }),
    writeBinaryFile: ({ path, content, abortSignal: signal }) => files.write(path, content, { signal }),
    writeTextFile: ({ path, content, encoding = "utf-8", abortSignal: signal }) =>
      files.write(path, Buffer.from(content, encoding as BufferEncoding), { signal }),
    async stat(place) {
      const found = await stat(place);
      return found && { type: found.type === "symlink" ? "other" : found.type, size: found.size };
    },
    listDirectory: async (place) => (await list(place))?.map(({ name, type }) => ({ name, type })) ?? null,
    async deleteFile({ path, abortSignal }) {
      // Unlike `stat`, a listing shows a link as a link.
      const siblings = await list({ path: posix.dirname(path), abortSignal });
      const entry = siblings?.find(({ name }) => name === posix.basename(path));
      if (entry?.type === "directory") throw new Error(`${path} is a directory`);
      if (entry) await files.remove(path, { signal: abortSignal });
      return entry !== undefined;
    },
  };
}
