import { PosternError, quote, shellLine, userPath } from "@postern/protocol";
import { commandLooksSecret, isWithin, looksSecret, realPath } from "@postern/system";
import { hiddenFromTop, shownFromTop } from "../hide.ts";
import { flagKey, ROWS } from "../table.ts";
import { asArguments, type Choices, choicesIn, flagName, identityOf, layOver, nameOf, SAVABLE } from "./choices.ts";
import { readSaved, type SavedPlace, savedPlace, writeSaved } from "./file.ts";

function checkNoSecret({ command = [], env: variables = [], ...others }: Choices, env: NodeJS.ProcessEnv): void {
  const refusal = (what: string, wayOut: string) =>
    new PosternError("invalid_config", `${what} seems to hold a secret, which is never saved: ${wayOut}`);
  for (const name of variables.filter((entry) => looksSecret(entry, env)).map(nameOf)) {
    throw refusal(`-e ${name}`, `export ${name} and save a bare -e ${name}, which copies it at each run`);
  }
  if (commandLooksSecret(command, env)) throw refusal("the command", "pass it in a variable, with a bare -e NAME");
  for (const [name, value] of Object.entries(others)) {
    // A service's password guards nothing but its own throwaway data, so only the values' shapes count there.
    const text = (entry: unknown) => (name === "service" ? `${entry}`.replace(/"\w+":/g, "") : `${entry}`);
    if (![value].flat().some((entry) => looksSecret(text(entry), env))) continue;
    throw refusal(`--${flagName(name)}`, name === "upstreamProxy" ? "set HTTPS_PROXY instead" : "leave it out");
  }
}

/** Typed choices in a form that means the same from any folder. Throws for one that must not be kept. */
export function storable(typed: Choices, { project, subfolder }: SavedPlace, env: NodeJS.ProcessEnv): Choices {
  checkNoSecret(typed, env);
  const outside = (flag: string, given: string) => {
    const path = userPath(given);
    if (![path, realPath(path)].some((form) => isWithin(project, form))) return path;
    const fault = `${flag} ${quote(given)} is in the project, where a sandbox could change it for later runs`;
    throw new PosternError("invalid_config", `${fault}: move it out to save it`);
  };
  const paths = [...SAVABLE].flatMap(([key, { row }]) => {
    const [given, flag] = [typed[key] as string | string[] | undefined, `--${flagName(key)}`];
    if (!row.isPath || !given) return [];
    return [[key, Array.isArray(given) ? given.map((path) => outside(flag, path)) : outside(flag, given)]];
  });
  const hide = typed.hide?.map((entry) => hiddenFromTop(entry, subfolder));
  const show = typed.show?.map((entry) => shownFromTop(entry, subfolder));
  return choicesIn({ ...typed, ...Object.fromEntries(paths), hide, show });
}

/** The flags that a user might expect `--save` to keep, which belong to one run or in the config. */
const unsavable = (flags: Record<string, unknown>): string[] =>
  ROWS.filter(([, { saved, commands }]) => !saved && commands?.includes("run"))
    .map(([name, row]) => flagKey(name, row))
    .filter((key) => flags[key] && !["save", "saved", "stdin", "workspace"].includes(key))
    .map((key) => `--${flagName(key)}`);

/**
 * Checks what `--save` would keep of a run's flags, and gives the step that saves them. Take it once the flags have
 * proved good, so that a slip does not spoil every later run.
 */
export function prepareSave(flags: object, notice: (message: string) => void): () => void {
  const given = flags as { workspace?: string; prompt?: string; saved?: boolean };
  const place = savedPlace(given.workspace);
  // With a task, an agent's arguments are that task's.
  const typed = choicesIn(given.prompt === undefined ? flags : { ...flags, command: [] });
  const lasting = storable(typed, place, process.env);
  const passing = unsavable(given);
  return () => {
    // Read anew, since `postern allow --save` may have written while an image was built.
    const all = layOver(given.saved === false ? {} : readSaved(place), lasting);
    writeSaved(place, all);
    notice(`saved for this project: ${shellLine(asArguments(all)) || "nothing"}`);
    if (passing.length > 0) notice(`not saved, and for this run only: ${passing.join(", ")}`);
  };
}

export function notSaved(what: string, saved: string[] = []): PosternError {
  const wayOut = saved.length > 0 ? `name one of ${saved.join(", ")}` : "`postern config` shows where each setting is";
  return new PosternError("not_found", `${quote(what)} is not saved for this project: ${wayOut}`);
}

/** Forgets a saved setting, or the entries of a list that `values` name. Gives what is left. */
export function unsetSaved(setting: string, values: string[], workspace: string | undefined): Choices {
  const place = savedPlace(workspace);
  const saved = readSaved(place);
  // As `postern config` shows them: env.CI, limits.cpus and proxy.allow.
  const [, head = "", member] = /^(?:proxy\.)?([^.]*?)(?:\.(.*))?$/s.exec(setting) ?? [];
  const [name] = [...SAVABLE].find(([key, { name }]) => [key, name].map(flagName).includes(flagName(head))) ?? [];
  if (!name || saved[name] === undefined) throw notSaved(setting, Object.keys(saved));
  const entries = [saved[name]].flat().map(String);
  const named = member === undefined ? values : [member, ...values];
  const matches = (entry: string, value: string) => entry === value || identityOf(name, entry) === value;
  const missing = named.find((value) => !entries.some((entry) => matches(entry, value)));
  if (missing !== undefined) throw notSaved(missing, entries);
  const whole = named.length === 0 || name === "command" || !Array.isArray(saved[name]);
  const left = choicesIn({
    ...saved,
    // Its arguments would otherwise be taken for a command.
    ...(name === "agent" && { command: undefined, provider: undefined }),
    [name]: whole ? undefined : entries.filter((entry) => !named.some((value) => matches(entry, value))),
  });
  writeSaved(place, left);
  return left;
}

/** Works on a file that cannot be read, too. */
export const forgetSaved = (workspace: string | undefined): void => writeSaved(savedPlace(workspace), {});
