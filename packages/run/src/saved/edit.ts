import { expandRules, formatRule } from "@postern/egress";
import { PosternError, quote } from "@postern/protocol";
import { hostSettings, pickProfile, resolveProfiles } from "@postern/settings";
import { ControlServer } from "../control/control-server.ts";
import type { RunOptions } from "../run-options.ts";
import { planParts } from "../run-parts.ts";
import { runSettings } from "../run-settings.ts";
import { CHOICE_NAMES, type Choices, choicesIn, flagName, identityOf, layOver } from "./choices.ts";
import { savedPlace } from "./place.ts";
import { readSaved, writeSaved } from "./saved-file.ts";
import { storable } from "./storable.ts";

/** Throws as a run with these flags would, but starts nothing. */
export async function checkOptions(options: RunOptions, notice: (message: string) => void): Promise<void> {
  const settings = runSettings(options);
  pickProfile(resolveProfiles(settings, {}), options.profile);
  const { signal } = new AbortController();
  await planParts({ request: { argv: [] }, options, settings, control: new ControlServer(), notice, signal });
}

/** One spelling of a rule, so that `Example.com` takes back `example.com`. */
const spelling = async (rule: string): Promise<string> =>
  rule.startsWith("@") ? rule : (await expandRules([rule], {}, {})).map(formatRule).join();

/** Adds rules to the project's saved ones, or removes them. Gives those that are saved now. */
export async function saveRules(rules: string[], workspace: string | undefined, remove = false): Promise<string[]> {
  const place = savedPlace(workspace);
  const { config } = readSaved(place);
  const sets = (hostSettings({ config }).proxy as { sets?: Record<string, string[]> } | undefined)?.sets;
  if (!remove) await expandRules(storable({ allow: rules }, place, process.env).allow ?? [], sets ?? {}, process.env);
  const given = await Promise.all(rules.map(spelling));
  const saved = readSaved(place);
  const known = await Promise.all((saved.allow ?? []).map(spelling));
  const others = saved.allow?.filter((_, at) => !given.includes(known[at] ?? "")) ?? [];
  const missing = rules.find((_, at) => !known.includes(given[at] ?? ""));
  if (remove && missing !== undefined) throw notSaved(missing, saved.allow);
  const all = layOver({ ...saved, allow: others }, remove ? {} : { allow: rules });
  writeSaved(place, all);
  return all.allow ?? [];
}

function notSaved(what: string, saved: string[] = []): PosternError {
  const wayOut = saved.length > 0 ? `name one of ${saved.join(", ")}` : "`postern config` shows where each setting is";
  return new PosternError("not_found", `${quote(what)} is not saved for this project: ${wayOut}`);
}

/** Forgets a saved setting, or the entries of a list that `values` name. Gives what is left. */
export function unsetSaved(setting: string, values: string[], workspace: string | undefined): Choices {
  const place = savedPlace(workspace);
  const saved = readSaved(place);
  // As `postern config` shows them: env.CI, limits.cpus and proxy.allow.
  const [, head = "", member] = /^(?:proxy\.)?([^.]*?)(?:(?<=limit)s)?(?:\.(.*))?$/s.exec(setting) ?? [];
  const name = CHOICE_NAMES.find((one) => flagName(one) === flagName(head));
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

export const savedNames = (): string[] => Object.keys(readSaved(savedPlace()));
