import { fstatSync } from "node:fs";
import { LEASE_MS } from "@postern/client";
import { homePath, PosternError, quote, type RunInput } from "@postern/protocol";
import { agentRequest } from "@postern/run";
import type { Plan } from "@postern/settings";
import { terminalSize } from "./terminal/output.ts";

/** What describes a request, under the table's names: a run's plan, or the flags of `launch` or `exec`. */
export type Launch = Partial<Omit<Plan, "env">> & { done?: boolean; durable?: boolean };

/** As commander gives them, with `variables` under the name of its flag. */
export type LaunchFlags = Launch & { env?: string[] };

const NOTIFYING_TERMINALS = ["iTerm.app", "ghostty", "kitty", "WezTerm", "WarpTerminal"];

function variables(assignments: string[]): Record<string, string> {
  return Object.fromEntries(
    assignments.map((assignment) => {
      const [name = "", value = process.env[name]] = assignment.split(/=(.*)/s);
      if (name && typeof value === "string") return [name, value];
      throw new PosternError(
        "invalid_request",
        `-e ${quote(assignment)} names no variable that is set: use NAME=VALUE`,
      );
    }),
  );
}

/** A pipe or a file, as opposed to a terminal or /dev/null. */
export const stdinHasData = (): boolean => !fstatSync(0).isCharacterDevice();

function plainRequest(argv: string[], flags: Launch): RunInput {
  const terminal = flags.tty ? terminalSize() : undefined;
  const stdin = flags.stdin && Boolean(flags.interactive || flags.tty || (!flags.detach && stdinHasData()));
  const ofTerminal = flags.tty ? ["TERM", "COLORTERM"].filter((name) => process.env[name]) : [];
  // By this, agents choose how to notify. An editor's name would have them look for that editor inside.
  if (flags.tty && NOTIFYING_TERMINALS.includes(process.env.TERM_PROGRAM ?? "")) ofTerminal.push("TERM_PROGRAM");
  return {
    argv,
    env: variables([...ofTerminal, ...(flags.variables ?? [])]),
    inherit: true,
    cwd: flags.workdir,
    home: flags.home === undefined ? undefined : homePath(flags.home),
    profile: flags.profile,
    branch: flags.branch,
    temporaryHome: flags.temporaryHome,
    whoami: flags.whoami ?? (process.env.POSTERN_WHOAMI || undefined),
    timeoutMs: flags.timeout === undefined ? undefined : Math.ceil(flags.timeout * 1000),
    ...(terminal && { interactive: true, terminal, jobControl: true }),
    ...(stdin && { stdin }),
    ...((stdin || flags.detach) && { progress: true }),
    ...(flags.plain && { plain: true }),
    ...(flags.durable && { durable: true }),
    ...(flags.done && { last: true }),
    ...(!flags.detach && { leaseMs: LEASE_MS }),
  };
}

/** The request that the flags describe. With `--agent`, `argv` holds that agent's arguments. */
export function launchRequest(argv: string[], flags: Launch): RunInput {
  const request = plainRequest(argv, flags);
  if (flags.agent !== undefined) return agentRequest(flags.agent, request, flags.prompt, flags.agents);
  const forAgent = flags.prompt !== undefined ? "--prompt" : flags.importSettings && "--import-settings";
  if (forAgent) throw new PosternError("invalid_request", `${forAgent} is for an agent: add --agent NAME`);
  if (argv.length > 0) return request;
  throw new PosternError("invalid_request", "there is nothing to run: put a command after --, or pass --agent NAME");
}
