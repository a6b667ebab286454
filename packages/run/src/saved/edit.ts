import { expandRules, formatRule } from "@postern/egress";
import {
  layOver,
  notSaved,
  pickProfile,
  readSaved,
  resolvePlan,
  resolveProfiles,
  savedPlace,
  storable,
  writeSaved,
} from "@postern/settings";
import { ControlServer } from "../control/control-server.ts";
import { parsePublication } from "../ports/mappings.ts";
import type { RunOptions } from "../run-options.ts";
import { planParts } from "../run-parts.ts";
import { runSettings } from "../run-settings.ts";

/** Throws as a run with these flags would, but starts nothing. */
export async function checkOptions(options: RunOptions, notice: (message: string) => void): Promise<void> {
  const settings = runSettings(options);
  pickProfile(resolveProfiles(settings, {}), options.profile);
  for (const entry of settings.publish) parsePublication(entry);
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
  const { sets } = resolvePlan("allow", { config });
  if (!remove) await expandRules(storable({ allow: rules }, place, process.env).allow ?? [], sets, process.env);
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
