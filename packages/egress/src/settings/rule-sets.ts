import { PosternError, printable, quote } from "@postern/protocol";
import { runProgram, VARIABLES } from "@postern/system";
import { parseRule, type Rule, ruleFor } from "../policy/rules.ts";
import { parseUrl } from "../policy/target.ts";

/** Named lists of rules. `@npm` is not among them unless the config has its own. */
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

async function npmConfig(env: NodeJS.ProcessEnv): Promise<Record<string, unknown>> {
  // With --global, npm reads no project's .npmrc, which a sandbox may have written.
  const how = { from: env, inherit: [VARIABLES.npm], timeout: 30_000 };
  const { failure, stdout } = await runProgram("npm", ["config", "list", "--json", "--global"], how);
  const unanswered = (cause: string) =>
    new PosternError(
      "invalid_config",
      `@npm needs this machine's npm, which did not answer (${printable(cause)}): allow the registry's host instead`,
    );
  if (failure) throw unanswered(failure);
  try {
    return JSON.parse(stdout);
  } catch {
    throw unanswered("it printed no JSON");
  }
}

/** The user's registries, the default one first. They are the user's own choice, so a private address will do. */
async function npmRules(env: NodeJS.ProcessEnv): Promise<Rule[]> {
  const config = await npmConfig(env);
  const names = ["registry", ...Object.keys(config).filter((name) => /^@.+:registry$/.test(name))];
  return names.map((name) => {
    const registry = String(config[name]).replace(/(?<=\/\/)[^/]*@/, "");
    const url = parseUrl(registry);
    if (!url) {
      const message = `npm shows no http or https URL as its ${printable(name)}, as when that holds a password: allow the registry's host instead of @npm`;
      throw new PosternError("invalid_config", message);
    }
    return {
      ...parseRule(ruleFor(url.origin)),
      anyAddress: true,
      ...(name === "registry" && { npmRegistry: registry }),
    };
  });
}

/** Reads rules, of which `@NAME` names a set. Throws `invalid_config`, naming the one at fault. */
export async function expandRules(
  texts: readonly string[],
  configured: RuleSets,
  env: NodeJS.ProcessEnv,
): Promise<Rule[]> {
  const sets = new Map(Object.entries({ ...BUILT_IN, ...configured }));
  const rules: Rule[] = [];
  // A Set's loop also takes what is added during it, and each entry once, so sets may name each other.
  const wanted = new Set(texts);
  for (const text of wanted) {
    const members = sets.get(text.slice(1));
    if (!text.startsWith("@")) rules.push(parseRule(text));
    else if (members) for (const member of members) wanted.add(member);
    else if (text === "@npm") rules.push(...(await npmRules(env)));
    else {
      const known = [...new Set(["npm", ...sets.keys()])].map((name) => `@${name}`).join(", ");
      const message = `there is no set ${quote(text)}: use one of ${known}, or add it to proxy.sets in the config`;
      throw new PosternError("invalid_config", message);
    }
  }
  return rules;
}
