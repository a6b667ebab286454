import { existsSync, realpathSync } from "node:fs";
import { isAbsolute, join, relative } from "node:path";
import { Aborted, type CommandResult, OutputLimit, type Postern } from "@postern/client";
import {
  asPosternError,
  environment,
  failure,
  home,
  homePath,
  MAX_DELAY_MS,
  PosternError,
  refusalLine,
  text,
  validate,
  WORK_DIR,
} from "@postern/protocol";
import * as z from "zod";

const EXIT_MALFORMED = 127;
const TOO_MUCH = "the output is too long for one response, so its middle is left out: send it to a file";

const requestSchema = z.object({
  whoami: text.max(200),
  dir: text.min(1),
  envs: environment.nullish(),
  exec: z.array(text).min(1),
  stdin: z.string().nullish(),
  /** In seconds; 0 is none. */
  timeout: z.number().min(0).nullish(),
});

export interface Response {
  exit: number;
  output: string;
  error?: string | undefined;
}

/** What the server's flags choose for every run. */
export interface Placement {
  home?: string;
  profile?: string;
}

/** A bad `--home` is the server's fault, and must not reach its clients as a malformed request. */
export function checkPlacement(placement: Placement): void {
  if (placement.home === undefined) return;
  validate(z.object({ home }), { home: homePath(placement.home) }, "invalid_config");
}

export const malformed = (fault: string): Response => {
  const message = `malformed request: ${fault}`;
  return { exit: EXIT_MALFORMED, output: refusalLine(message), error: message };
};

/** A folder in the host's work tree, as the sandbox knows it. Any other is taken as a path in the sandbox. */
function placeOf(dir: string, workspace: string): string {
  if (!isAbsolute(dir)) return dir;
  const inside = [dir, existsSync(dir) ? realpathSync(dir) : dir].map((path) => relative(workspace, path));
  const rest = inside.find((path) => path.split("/")[0] !== "..");
  return rest === undefined ? dir : join(WORK_DIR, rest);
}

function responseTo(error: PosternError): Response {
  if (error instanceof Aborted) {
    const { exitCode = failure(error).exit, stdout = "" } = error.result ?? {};
    return { exit: exitCode, output: String(stdout), error: error.code };
  }
  if (error instanceof OutputLimit || error.code === "not_home") {
    const { stdout = "", stoppedBy }: Partial<CommandResult> = Object(error).result ?? {};
    const message = error instanceof OutputLimit && stoppedBy !== error.code && stdout ? TOO_MUCH : error.message;
    return { exit: failure(error).exit, output: stdout + (stdout && "\n") + refusalLine(message), error: error.code };
  }
  if (error.code === "invalid_request") return malformed(error.message);
  // Clients word a missing program themselves.
  const output = error.code === "not_found" ? "" : refusalLine(error.message);
  return { exit: failure(error).exit, output, error: error.code };
}

/** Runs one request in a fresh sandbox. It never rejects. */
export async function perform(
  postern: Postern,
  placement: Placement,
  message: unknown,
  signal: AbortSignal,
): Promise<Response> {
  try {
    const { whoami, dir, envs, exec, stdin, timeout } = validate(requestSchema, message, "invalid_request");
    if (exec[0] === "") throw new PosternError("invalid_request", "exec[0] must not be empty");
    const options = { whoami, cwd: placeOf(dir, postern.workspace), env: envs ?? undefined, stdin: stdin ?? undefined };
    const limits = { timeoutMs: timeout ? Math.min(Math.ceil(timeout * 1000), MAX_DELAY_MS) : undefined, signal };
    const { exitCode, stdout, stoppedBy } = await postern.run(exec, {
      ...placement,
      ...options,
      ...limits,
      plain: true,
    });
    return { exit: exitCode, output: stdout, error: stoppedBy };
  } catch (error) {
    return responseTo(asPosternError(error, "interrupted"));
  }
}
