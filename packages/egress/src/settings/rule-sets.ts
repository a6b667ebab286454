import { PosternError, quote } from "@postern/protocol";
import { parseRule, type Rule } from "../policy/rules.ts";
import { REGISTRIES, registryRules } from "./registries/registries.ts";
import { UserSettings } from "./registries/user-settings.ts";

/** Named lists of rules. A registry's, such as `@npm`, is not among them unless the config has its own. */
export type RuleSets = Record<string, string[]>;

const BUILT_IN: RuleSets = {
  github: [
    "github.com",
    "api.github.com",
    "codeload.github.com",
    "raw.githubusercontent.com",
    "objects.githubusercontent.com",
    "release-assets.githubusercontent.com",
  ],
};

/** Rules and registries' sets, with every other `@NAME` spelled out. Throws `invalid_config`, naming one that is no set. */
function spellOutSets(texts: readonly string[], configured: RuleSets): string[] {
  const sets = new Map(Object.entries({ ...BUILT_IN, ...configured }));
  const spelled: string[] = [];
  // A Set's loop also takes what is added during it, and each entry once, so sets may name each other.
  const wanted = new Set(texts);
  for (const text of wanted) {
    const members = text.startsWith("@") && sets.get(text.slice(1));
    if (members) for (const member of members) wanted.add(member);
    else if (!text.startsWith("@") || REGISTRIES.has(text.slice(1))) spelled.push(text);
    else {
      const known = [...new Set([...REGISTRIES.keys(), ...sets.keys()])].map((name) => `@${name}`).join(", ");
      const message = `there is no set ${quote(text)}: use one of ${known}, or add it to proxy.sets in the config`;
      throw new PosternError("invalid_config", message);
    }
  }
  return spelled;
}

/** Reads rules, of which `@NAME` names a set. Throws `invalid_config`, naming the one at fault. */
export async function expandRules(
  texts: readonly string[],
  configured: RuleSets,
  env: NodeJS.ProcessEnv,
  user = new UserSettings(env),
): Promise<Rule[]> {
  const rules: Rule[] = [];
  for (const text of spellOutSets(texts, configured)) {
    rules.push(...((text.startsWith("@") && (await registryRules(text.slice(1), user))) || [parseRule(text)]));
  }
  return rules;
}
