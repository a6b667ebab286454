import { PosternError, printable } from "@postern/protocol";
import { parseRule, type Rule, ruleFor } from "../../policy/rules.ts";
import { parseUrl } from "../../policy/target.ts";
import type { Registries, Source, UserSettings } from "./user-settings.ts";

/** By the name of its set. Each needs a parser of its own, which is loaded only for it. */
export const REGISTRIES: ReadonlyMap<string, (user: UserSettings) => Promise<Registries>> = new Map([
  ["npm", async (user: UserSettings) => (await import("./npm.ts")).npmRegistries(user)],
  ["pypi", async (user) => (await import("./pypi.ts")).pypiRegistries(user)],
  ["cargo", async (user) => (await import("./cargo.ts")).cargoRegistries(user)],
  ["go", async (user) => (await import("./go.ts")).goRegistries(user)],
  ["maven", async (user) => (await import("./maven.ts")).mavenRegistries(user)],
]);

/** Its whole host may be read, since packages can lie anywhere on it. The login goes to the registry's own part. */
function rulesOf({ url, login, scope = url, posts = [] }: Source, name: string): Rule[] {
  const origin = parseUrl(url)?.origin;
  if (!origin)
    throw new PosternError("invalid_config", `@${name} cannot use the registry ${printable(url)}: mend its URL`);
  if (login && !/^[ -~]+$/.test(login.value)) {
    throw new PosternError("invalid_config", `the login for ${printable(url)} is not one line of ASCII: mend it`);
  }
  // It is the user's own choice, so a private address will do.
  const rule = (method: string, base: string, path: string): Rule => ({
    ...parseRule(`${method} ${ruleFor(origin)}${new URL(base).pathname.replace(/\/*$/, "/")}${path}`),
    anyAddress: true,
  });
  const signed = login && {
    credential: { name: `@${name}`, header: "authorization", ...login },
    plain: !origin.secure,
  };
  const own = [rule("GET", scope, "*"), ...posts.map((path) => rule("POST", url, path))];
  return [...own.map((one) => ({ ...one, ...signed })), rule("GET", new URL(url).origin, "*")];
}

/** The rules that let a package manager read from the user's own registries. Undefined if there is no such set. */
export async function registryRules(name: string, user: UserSettings): Promise<Rule[] | undefined> {
  const found = await REGISTRIES.get(name)?.(user);
  if (!found) return undefined;
  if (user.unusable.length > 0) {
    const message = `@${name} would show the sandbox ${printable(user.unusable.join(", "))}, whose URL seems to hold a token: keep the token in the tool's login, or allow the registry's host instead`;
    throw new PosternError("invalid_config", message);
  }
  const { sources, open = [], variables } = found;
  const rules = [...sources.flatMap((source) => rulesOf(source, name)), ...open.map((text) => parseRule(text))];
  return rules.map((rule) => ({ ...rule, variables }));
}
