import { dirname } from "node:path/posix";
import { imageOfAgent, isBuiltInAgent } from "@postern/host";
import { type HostInfo, homePath, PosternError, type RunInput, singleQuoted } from "@postern/protocol";
import { type OwnAgents, resolvePlan } from "@postern/settings";
import { IMPORT_DIR, presetOf } from "./presets.ts";

// The script travels in a variable, so that the console and the journal show a short command.
const WRAPPER = ["sh", "-c", 'eval "$FIRST_RUN"; exec "$@"', "sh"];

/** A request's command as the user thinks of it: an agent's name, and not the shell that starts it. */
export const shownCommand = (argv: string[]): string[] =>
  WRAPPER.every((word, at) => argv[at] === word) ? argv.slice(WRAPPER.length) : argv;

/** Has the shell that starts a request's command run `script` first. */
export function withScript(request: RunInput, script: string): RunInput {
  const isWrapped = shownCommand(request.argv) !== request.argv;
  const earlier = isWrapped ? request.env?.FIRST_RUN : "unset FIRST_RUN";
  const argv = isWrapped ? request.argv : [...WRAPPER, ...request.argv];
  return { ...request, argv, env: { ...request.env, FIRST_RUN: `${earlier}\n${script}` } };
}

/** Runs in the sandbox, where a link that an earlier run left in the home leads nowhere new. */
function firstRunScript(agent: string, own?: OwnAgents): string {
  const { command = agent, files, atStart = "" } = presetOf(agent, own);
  const missing = `postern: ${command} is not in the sandbox's image: use --image ${imageOfAgent(agent, own)}, or add it with \`postern image --agent ${agent} --from IMAGE\``;
  const writes = Object.entries(files).map(([path, text]) => {
    const file = `"$HOME"/${singleQuoted(path)}`;
    // Renamed into place, since another run may be starting in the same home.
    const write = `draft=$(mktemp ${file}.XXXXXX) && printf %s ${singleQuoted(text)} >"$draft" && mv "$draft" ${file}`;
    return `[ -e ${file} ] || { mkdir -p "$HOME"/${singleQuoted(dirname(path))} && ${write}; } || exit 125`;
  });
  const check = `command -v ${command} >/dev/null || { echo ${singleQuoted(missing)} >&2; exit 127; }`;
  const imports = `[ ! -d ${IMPORT_DIR} ] || cp -Rf ${IMPORT_DIR}/. "$HOME" || exit 125`;
  return ["unset FIRST_RUN", check, imports, ...writes, atStart].join("\n");
}

/** Turns a request whose `argv` holds only an agent's arguments into one that runs the agent. */
export function agentRequest(agent: string, request: RunInput, prompt?: string, known?: OwnAgents): RunInput {
  // A built-in agent needs no config, so none is read for it.
  const own = isBuiltInAgent(agent) ? undefined : (known ?? resolvePlan("launch", {}).agents);
  const preset = presetOf(agent, own);
  const given = request.argv.map((word) => word.replace(/=.*/s, ""));
  const defaults = preset.args.flatMap(({ add, unless }) => (unless.some((flag) => given.includes(flag)) ? [] : add));
  // A prompt that starts with a dash, as a list does, must not be taken for a flag.
  const task = prompt === undefined ? [] : [...preset.prompt, prompt.replace(/^-/, " -")];
  return {
    ...request,
    argv: [...WRAPPER, preset.command ?? agent, ...defaults, ...task, ...request.argv],
    env: {
      ...preset.env,
      ...(request.branch !== undefined && preset.branchEnv),
      ...request.env,
      FIRST_RUN: firstRunScript(agent, own),
    },
    home: request.home ?? (request.temporaryHome || request.sandbox !== undefined ? undefined : homePath(agent)),
  };
}

export function checkIsolated(runner: string | undefined): void {
  if (runner !== "local") return;
  const message = "--agent turns off the agent's own safeguards, and the local runner has none: use --runner docker";
  throw new PosternError("unsupported", message);
}

export function checkWatcher({ runner, features }: HostInfo): void {
  checkIsolated(runner);
  if (features.includes("egress")) return;
  throw new PosternError(
    "unsupported",
    "an agent reaches its model through the proxy: start the watcher with --egress, on a folder other than the mailbox",
  );
}
