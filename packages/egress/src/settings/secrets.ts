import { setTimeout } from "node:timers/promises";
import { clip, messageOf, PosternError, printable, quote, userPath } from "@postern/protocol";
import type { ProxyPlan } from "@postern/settings";
import { dotenvValues, placeholderFor, runProgram, slotsIn } from "@postern/system";
import { allows, isNarrow, parseRule, type Rule } from "../policy/rules.ts";
import type { Credential } from "../secrets/credential.ts";
import { checkedKey, loadKeyFile } from "./files.ts";

/** A keychain may ask the user to unlock it. */
const COMMAND_MS = 120_000;
/** A sandbox can cause a 401 at will. */
const RENEWAL_GAP_MS = 1000;
const MAX_FORMER_VALUES = 8;

type SecretsPlan = Pick<ProxyPlan, "secret" | "secrets" | "workspace">;
type Source = ProxyPlan["secrets"][string];

const refusal = (message: string) => new PosternError("invalid_config", message);

/** Throws without repeating the text, since it is an easy slip to give the value itself. */
function parseSecretFlag(text: string): [name: string, hosts: string[]] {
  const [, name, hosts] = /^([A-Za-z_]\w*)@(.+)$/s.exec(text) ?? [];
  // A comma between methods parts no rules.
  if (name && hosts) return [name, hosts.split(/(?<!(?:^|,) *[A-Z]+),/).map((host) => host.trim())];
  throw refusal("--secret takes a variable's name and its hosts, and no value: write it as in GH_TOKEN@api.github.com");
}

/** The secrets that the flags or the config bind to a host, each with its source. */
export function boundSecrets({ secret, secrets }: SecretsPlan): Map<string, Source & { hosts: string[] }> {
  const bound = new Map(Object.entries(secrets).map(([name, source]) => [name, { hosts: [] as string[], ...source }]));
  for (const [name, hosts] of secret.map(parseSecretFlag)) {
    bound.set(name, { ...bound.get(name), hosts: [...(bound.get(name)?.hosts ?? []), ...hosts] });
  }
  return new Map([...bound].filter(([, { hosts }]) => hosts.length > 0));
}

/** Only `http://` lets a secret travel unencrypted. */
export function parseBinding(text: string): Rule {
  const rule = parseRule(text.replace(/(?<=^| )https?:\/\//, "").replace(/^([^/]*)\/$/, "$1"));
  return { ...rule, plain: /(^| )http:\/\//.test(text) };
}

/** The dotenv file that has a secret's value. Of several values none is chosen, or a test could get the live key. */
export function dotenvFileOf(name: string, workspace: string | undefined): string | undefined {
  const files = workspace ? dotenvValues(workspace, name).map(({ file }) => file) : [];
  if (files.length < 2) return files[0];
  const wayOut = `export the one that you mean, or name its file as proxy.secrets.${name}.dotenv in the config`;
  throw refusal(
    `the secret ${name} has different values in ${files.map((file) => quote(file)).join(" and ")}: ${wayOut}`,
  );
}

/** It starts in `/`, with a PATH that holds nothing which a sandbox could have written. */
async function askCommand(name: string, command: string, env: NodeJS.ProcessEnv): Promise<string> {
  const how = { from: env, inherit: [/^/], timeout: COMMAND_MS };
  const { failure, stdout, stderr } = await runProgram("sh", ["-c", command], how);
  const subject = `the command for the secret ${name}`;
  const value = failure ? undefined : checkedKey(stdout, `the output of ${subject}`);
  if (value) return value;
  const cause = printable(clip(stderr.split("\n").at(-1) || failure || "it printed nothing", 200));
  throw refusal(`${subject} failed (${cause}): check proxy.secrets.${name}.command`);
}

/** Has a credential take new values from `ask`, which is never run twice at once. */
function renewing(credential: Credential, ask: () => Promise<string>): Credential {
  let asking: Promise<void> | undefined;
  let askedAt = 0;
  async function renew(notice: (message: string) => void): Promise<void> {
    await setTimeout(Math.max(0, askedAt + RENEWAL_GAP_MS - Date.now()), undefined, { ref: false });
    const value = await ask().catch((error) => void notice(messageOf(error)));
    askedAt = Date.now();
    asking = undefined;
    if (!value || value === credential.value) return;
    credential.formerly = [...(credential.formerly ?? []), credential.value].slice(-MAX_FORMER_VALUES);
    credential.value = value;
  }
  credential.renew = (notice) => {
    asking ??= renew(notice);
    return asking;
  };
  return credential;
}

async function loadSecret(
  name: string,
  source: Source,
  plan: SecretsPlan,
  env: NodeJS.ProcessEnv,
): Promise<Credential> {
  const placeholder = placeholderFor(name);
  const { command, file } = source;
  if (command) {
    const ask = () => askCommand(name, command, env);
    return renewing({ name, placeholder, value: await ask() }, ask);
  }
  const dotenv = file
    ? undefined
    : (source.dotenv ?? (env[name]?.trim() ? undefined : dotenvFileOf(name, plan.workspace)));
  const path = dotenv ? userPath(dotenv, plan.workspace) : file;
  const inDotenv = (text: string) => slotsIn(text).find((slot) => slot.placeholder === placeholder)?.text;
  const value = path
    ? await loadKeyFile(`the file ${quote(path)} of the secret ${name}`, path, dotenv ? inDotenv : undefined)
    : checkedKey(env[name] ?? "", name);
  if (value) return { name, placeholder, value, file: path };
  const places = `set ${name} in the environment${plan.workspace ? " or in the work tree's .env" : ""}`;
  const elsewhere = `${places}, or give proxy.secrets.${name} a file or a command in the config`;
  throw refusal(`the secret ${name} has no value: ${path ? `put it in ${quote(path)}` : elsewhere}`);
}

/** A rule for each host of each secret, with its value read. */
export async function loadSecrets(plan: SecretsPlan, env: NodeJS.ProcessEnv): Promise<Rule[]> {
  const rules: Rule[] = [];
  for (const [name, source] of boundSecrets(plan)) {
    const bindings = source.hosts.map(parseBinding);
    const credential = await loadSecret(name, source, plan, env);
    rules.push(...bindings.map((rule) => ({ ...rule, credential, variables: { [name]: placeholderFor(name) } })));
  }
  return rules;
}

/** A secret allows its host, unless rules with a method or a path already say what is allowed there. */
export function allowedBy(secrets: Rule[], rules: Rule[]): Rule[] {
  const isLimited = ({ host, wildcard, port = 443 }: Rule, by: Rule) =>
    allows([by], { host: wildcard ? `*.${host}` : host, port }) || (wildcard && by.host.endsWith(`.${host}`));
  return secrets
    .filter((secret) => isNarrow(secret) || !rules.some((rule) => isNarrow(rule) && isLimited(secret, rule)))
    .map(({ credential: _, variables: __, ...rule }) => rule);
}
