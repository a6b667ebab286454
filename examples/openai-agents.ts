// A sandbox client for the OpenAI Agents SDK:
//   run(sandboxAgent, prompt, { sandbox: { client: posternClient(await connect()) } })
import { posix } from "node:path";
import { setTimeout as sleep } from "node:timers/promises";
import { applyDiff } from "@openai/agents-core";
import * as agents from "@openai/agents-core/sandbox";
import { formatExecResponse, imageOutputFromBytes, truncateOutput } from "@openai/agents-core/sandbox/internal";
import type { CommandEvent, OpenOptions, Postern, Sandbox } from "postern";

const MOST_UNREAD = 1_000_000;

/** A command that may outlast the call that started it. */
interface Process {
  unread: { output: string; stdout: string; stderr: string };
  exitCode: Promise<number | undefined>;
  type(chars: string): Promise<void>;
}

async function start(box: Sandbox, name: string, args: agents.ExecCommandArgs, cwd: string): Promise<Process> {
  const argv = [args.shell ?? "sh", args.shell && args.login ? "-lc" : "-c", args.cmd];
  const unread = { output: "", stdout: "", stderr: "" };
  function keep(event: CommandEvent) {
    if (!("data" in event)) return;
    for (const key of ["output", event.type] as const) {
      const text = unread[key] + event.data;
      unread[key] = text.length > MOST_UNREAD ? `[… earlier output left out …]\n${text.slice(-MOST_UNREAD)}` : text;
    }
  }
  if (!args.tty) {
    const handle = await box.commands.spawn(argv, { cwd, onEvent: keep, maxOutputBytes: 0 });
    const type = (chars: string) => (chars.includes("\x03") ? handle.kill("SIGINT") : handle.write(chars));
    const exitCode = handle.wait().then(({ exitCode, stoppedBy }) => {
      if (stoppedBy === "output_limit") keep({ type: "stderr", data: "\n[… stopped by the host's output limit …]\n" });
      return exitCode;
    });
    return { unread, type, exitCode };
  }
  const { terminals } = box;
  await terminals.open(name, argv, { cwd, maxOutputBytes: MOST_UNREAD });
  async function follow() {
    for (let data: string | null = ""; data !== null; data = await terminals.read(name)) keep({ type: "stdout", data });
    const { exitCode } = terminals.list().find((terminal) => terminal.name === name) ?? {};
    return terminals.close(name).then(() => exitCode);
  }
  return { unread, type: (chars) => terminals.input(name, chars), exitCode: follow() };
}

function sessionOf(box: Sandbox, manifest: agents.Manifest): agents.SandboxSession {
  const { files } = box;
  const processes = new Map<number, Process>();
  let count = 0;
  // The work tree is the workspace, whatever the manifest calls its root.
  const state = { manifest: new agents.Manifest({ ...manifest, root: box.cwd }) };

  function place(path = ".", runAs?: string, forWrite = false): string {
    if (runAs) throw new Error("runAs is not supported: a sandbox has one user");
    const moved = `${path}/`.startsWith(`${manifest.root}/`) ? box.cwd + path.slice(manifest.root.length) : path;
    return new agents.WorkspacePathPolicy(state.manifest).resolve(moved, { forWrite }).path;
  }

  async function report(id: number, waitMs: number, maxOutputTokens?: number): Promise<agents.SandboxExecResult> {
    const [process, began] = [processes.get(id) as Process, Date.now()];
    const exitCode = await Promise.race([process.exitCode, sleep(waitMs, "running" as const, { ref: false })]);
    const { text: output, originalTokenCount } = truncateOutput(process.unread.output, maxOutputTokens);
    const result = { ...process.unread, output, originalTokenCount, wallTimeSeconds: (Date.now() - began) / 1000 };
    Object.assign(process.unread, { output: "", stdout: "", stderr: "" });
    if (exitCode === "running") return { ...result, sessionId: id };
    processes.delete(id);
    return { ...result, exitCode };
  }

  async function exec(args: agents.ExecCommandArgs) {
    const id = ++count;
    processes.set(id, await start(box, `exec-${id}`, args, place(args.workdir, args.runAs)));
    return report(id, args.yieldTimeMs ?? 10_000, args.maxOutputTokens);
  }

  async function materializeEntry({ path, entry, runAs }: agents.MaterializeEntryArgs): Promise<void> {
    const target = place(path, runAs, true);
    if (entry.type === "file") await files.write(target, entry.content);
    else if (entry.type === "local_dir" || entry.type === "local_file") await files.upload(entry.src, target);
    else if (entry.type === "dir") {
      await files.makeDir(target);
      for (const [name, child] of Object.entries(entry.children ?? {})) {
        await materializeEntry({ path: posix.join(path, name), entry: child });
      }
    } else throw new Error(`${entry.type} entries are not supported: use a profile's mounts, or run git inside`);
    const mode = entry.permissions && new agents.Permissions(entry.permissions).toMode() & 0o777;
    if (mode) await box.commands.run(["chmod", mode.toString(8), target]);
  }

  const readFile = async ({ path, runAs, maxBytes }: agents.ReadFileArgs) =>
    files.read(place(path, runAs), { encoding: "bytes", length: maxBytes });

  return {
    state,
    exec,
    readFile,
    materializeEntry,
    execCommand: async (args) => formatExecResponse(await exec(args)),
    supportsPty: () => true,
    async writeStdin({ sessionId, chars, yieldTimeMs = 250, maxOutputTokens }) {
      if (!processes.has(sessionId)) throw new Error(`there is no running session ${sessionId}`);
      if (chars) await processes.get(sessionId)?.type(chars);
      return formatExecResponse(await report(sessionId, yieldTimeMs, maxOutputTokens));
    },
    createEditor: (runAs) => ({
      createFile: async ({ path, diff }) => files.write(place(path, runAs, true), applyDiff("", diff, "create")),
      deleteFile: async ({ path }) => files.remove(place(path, runAs, true)),
      async updateFile({ path, diff, moveTo }) {
        const [from, to] = [place(path, runAs, true), place(moveTo ?? path, runAs, true)];
        await files.write(from, applyDiff(await files.read(from), diff));
        if (to !== from) await files.rename(from, to);
      },
    }),
    viewImage: async (args) => imageOutputFromBytes(args.path, await readFile(args)),
    pathExists: async (path, runAs) => files.exists(place(path, runAs)),
    directoryExists: async (path, runAs) =>
      (await files.exists(place(path, runAs))) && (await files.stat(place(path))).type === "directory",
    listDir: async ({ path, runAs }) =>
      (await files.list(place(path, runAs))).map(({ name, type }) => ({
        name,
        path: posix.join(path, name),
        type: type === "directory" ? "dir" : type === "file" ? "file" : "other",
      })),
    running: async () => !box.closed,
    close: () => box.close(),
  };
}

export const posternClient = (postern: Postern, options: OpenOptions = {}): agents.SandboxClient => ({
  backendId: "postern",
  supportsDefaultOptions: true,
  async create(args?: agents.SandboxClientCreateArgs | agents.Manifest) {
    const { manifest } = agents.normalizeSandboxClientCreateArgs(args);
    const env = { ...options.env, ...(await manifest.resolveEnvironment()) };
    const box = await postern.open({ fileRoots: manifest.extraPathGrants.map(({ path }) => path), ...options, env });
    try {
      const session = sessionOf(box, manifest);
      for (const [path, entry] of Object.entries(manifest.entries)) await session.materializeEntry?.({ path, entry });
      return session;
    } catch (error) {
      await box.close();
      throw error;
    }
  },
});
