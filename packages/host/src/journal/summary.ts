import { clip, type Request, type RunRequest, type TerminalSize, wordsOf } from "@postern/protocol";
import { findSecrets, isSecretName, MASK, mask, maskCommand, maskValue } from "@postern/system";

/** JSON leaves out a symbol, so the secrets never reach the disk. */
const SECRETS = Symbol("secrets");

/** What is kept and shown of a request: bounded in size, and free of secrets. The claims file stores it. */
export interface Summary {
  n: number;
  /** When it was claimed, in ISO 8601. */
  time: string;
  /** Absent for a request that could not be read. */
  op?: Request["op"];
  whoami?: string | undefined;
  last?: boolean;
  durable?: boolean;
  /** The command, or for other operations a description in the same form. */
  argv: string[];
  cwd?: string;
  env?: Record<string, string>;
  image?: string | undefined;
  home?: string | undefined;
  profile?: string | undefined;
  branch?: string | undefined;
  sandbox?: number | undefined;
  /** The size at the start, for an interactive run. */
  terminal?: TerminalSize | undefined;
  plain?: boolean;
  [SECRETS]?: readonly string[];
}

const BUDGET_CHARACTERS = 16 * 1024;

type Details = Pick<Summary, "argv"> & Partial<Summary>;

function bounded(words: string[], budget = BUDGET_CHARACTERS): string[] {
  let left = budget;
  const kept: string[] = [];
  for (const word of words) {
    if (left <= 0) return [...kept, "…"];
    kept.push(clip(word, left));
    left -= word.length + 1;
  }
  return kept;
}

/** As much as a summary could show of these words, and enough beyond that for a secret at the cut to be whole. */
const nearlyBounded = (words: string[]): string[] => bounded(words, 2 * BUDGET_CHARACTERS);

function runDetails(request: RunRequest): Details {
  const { home, profile, branch, sandbox, terminal } = request;
  const variables = Object.entries(request.env);
  const argv = nearlyBounded(request.argv);
  const assignments = nearlyBounded(variables.map(([name, value]) => `${name}=${isSecretName(name) ? MASK : value}`));
  const secrets = findSecrets(variables, argv);
  const masked = (text: string) => maskValue(text, secrets);
  const shown = assignments.map((entry) => entry.replace(/(?<==).*/s, masked));
  const env = Object.fromEntries(bounded(shown).map((entry) => [...entry.split(/=(.*)/s, 2), ""]));
  const how = { home, profile, branch, sandbox, terminal, ...(request.plain && { plain: true }) };
  return { argv: bounded(maskCommand(argv, secrets)), cwd: clip(request.cwd, 4096), env, ...how, [SECRETS]: secrets };
}

function details(request: Request): Details {
  if ("argv" in request) return runDetails(request);
  const { home, profile, branch, sandbox }: Partial<Omit<RunRequest, "op">> = request;
  return { argv: bounded(wordsOf(request)), home, profile, branch, sandbox };
}

export function summarise(n: number, request?: Request, more: Partial<Summary> = {}): Summary {
  const known = request && { op: request.op, whoami: request.whoami, last: request.last, ...details(request) };
  return { n, time: new Date().toISOString(), argv: [], ...known, ...(request?.durable && { durable: true }), ...more };
}

/** What to mask in the request's output. A summary that was read back from the claims file has none. */
export const secretsOf = (summary: Summary): readonly string[] => summary[SECRETS] ?? [];

type Variables = Record<string, string>;

/** The secrets among the variables that the host itself gives to sandboxes. */
export const hostSecrets = (settings: { env: Variables; profiles: Record<string, { env: Variables }> }): string[] =>
  findSecrets([settings, ...Object.values(settings.profiles)].flatMap(({ env }) => Object.entries(env)));

/** Masks more secrets in a summary, and has them masked in its request's output. */
export function withSecrets(summary: Summary, more: readonly string[]): Summary {
  if (more.length === 0) return summary;
  const { argv, cwd, env } = summary;
  const masked = (text: string) => mask(text, more);
  return {
    ...summary,
    argv: argv.map(masked),
    ...(cwd && { cwd: masked(cwd) }),
    ...(env && { env: Object.fromEntries(Object.entries(env).map(([name, value]) => [name, masked(value)])) }),
    [SECRETS]: [...new Set([...secretsOf(summary), ...more])],
  };
}
