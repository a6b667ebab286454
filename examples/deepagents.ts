// A sandbox back end for LangChain's deepagents:
//   createDeepAgent({ model, backend: new PosternSandbox(await postern.open({ fileRoots: ["/"] })) })
import { BaseSandbox, type FileOperationError } from "deepagents";
import { FileError, InvalidArgument, type Sandbox } from "postern";

const ERRORS: Record<string, FileOperationError> = {
  no_such_file: "file_not_found",
  not_a_file: "is_directory",
  permission_denied: "permission_denied",
};

/** One file's failure is part of the answer. A lost sandbox is thrown. */
function errorOf(error: unknown): FileOperationError {
  if (error instanceof FileError || error instanceof InvalidArgument) return ERRORS[error.code] ?? "invalid_path";
  throw error;
}

export class PosternSandbox extends BaseSandbox {
  readonly id: string;
  readonly box: Sandbox;
  readonly timeoutMs: number;

  constructor(box: Sandbox, { timeoutMs = 120_000 } = {}) {
    super();
    this.id = box.id;
    this.box = box;
    this.timeoutMs = timeoutMs;
  }

  get isRunning() {
    return !this.box.closed;
  }

  async execute(command: string) {
    // The back end reports a cut, as `truncated`.
    const options = { mergeStderr: true, timeoutMs: this.timeoutMs, maxOutputBytes: 16 * 1024 * 1024 };
    const { stdout, exitCode, truncated, stoppedBy } = await this.box.commands.run(["sh", "-c", command], options);
    return { output: stoppedBy ? `${stdout}\n[stopped by ${stoppedBy}]` : stdout, exitCode, truncated };
  }

  async uploadFiles(files: [string, Uint8Array][]) {
    const results = [];
    for (const [path, content] of files) {
      results.push({ path, error: await this.box.files.write(path, content).then(() => null, errorOf) });
    }
    return results;
  }

  async downloadFiles(paths: string[]) {
    const results = [];
    for (const path of paths) {
      try {
        results.push({ path, content: await this.box.files.read(path, { encoding: "bytes" }), error: null });
      } catch (error) {
        results.push({ path, content: null, error: errorOf(error) });
      }
    }
    return results;
  }

  close() {
    return this.box.close();
  }
}
