import { expandRules, formatRule } from "@postern/egress";
import { layOver, notSaved, readSaved, resolvePlan, savedPlace, storable, writeSaved } from "@postern/settings";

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
