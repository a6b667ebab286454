import { resolve } from "node:path";
import { findEndpoint } from "@postern/host";
import { PosternError, quote } from "@postern/protocol";
import { realPath, runProgram, VARIABLES } from "@postern/system";
import type { StackPlan } from "./stack-file.ts";

const ANSWER_MS = 10_000;

async function askGit(folder: string, ...args: string[]): Promise<string | undefined> {
  const options = { inherit: [VARIABLES.gitConfig], timeout: ANSWER_MS };
  const { stdout, failure } = await runProgram("git", ["-C", folder, ...args], options);
  return failure ? undefined : stdout || undefined;
}

/** The watcher's container cannot see the user's own git config. */
export async function gitAuthor(workspace: string): Promise<StackPlan["author"]> {
  const [name, email] = await Promise.all(["user.name", "user.email"].map((key) => askGit(workspace, "config", key)));
  return { name, email };
}

/** The top of the work tree's checkout and its git folder. A subfolder or a linked worktree does not hold them. */
export async function repositoryFolders(workspace: string): Promise<string[]> {
  const asked = ["--show-toplevel", "--git-common-dir"].map((flag) => askGit(workspace, "rev-parse", flag));
  return (await Promise.all(asked)).flatMap((path) => (path ? realPath(resolve(workspace, path)) : []));
}

export const engineIsVirtual = (env: NodeJS.ProcessEnv): boolean =>
  process.platform !== "linux" || findEndpoint(env).url.includes("/.docker/desktop/");

/** The engine's socket, as the engine itself sees it. */
export function engineSocket(env: NodeJS.ProcessEnv): string {
  if (env.POSTERN_ENGINE_SOCKET) return env.POSTERN_ENGINE_SOCKET;
  const { url, options } = findEndpoint(env);
  // An engine in a virtual machine has its socket at the usual place there, whatever the client's address is.
  if (engineIsVirtual(env)) return "/var/run/docker.sock";
  if (options.socketPath) return options.socketPath;
  const message = `the engine at ${quote(url)} has no socket to give the watcher: set POSTERN_ENGINE_SOCKET to its path on the engine's machine`;
  throw new PosternError("invalid_config", message);
}

/** The words that start Compose here, on the engine that Postern uses. */
export async function composeProgram(env: NodeJS.ProcessEnv): Promise<string[]> {
  const { url, discovered } = findEndpoint(env);
  const onEngine = discovered ? ["env", `DOCKER_HOST=${url}`] : [];
  for (const [file = "", ...args] of [["docker", "compose"], ["docker-compose"]]) {
    const options = { from: env, inherit: [VARIABLES.docker], timeout: ANSWER_MS };
    const { failure, code } = await runProgram(file, [...args, "version"], options);
    if (!failure || code === "ETIMEDOUT") return [...onEngine, file, ...args];
  }
  return [...onEngine, "docker", "compose"];
}
