import { PosternError, quote } from "@postern/protocol";
import { DEFAULT_LIMITS } from "./schema.ts";

type Kind = "text" | "number" | "boolean" | "list";

const KINDS: Record<Kind, string[]> = {
  text: [
    "mailbox",
    "workspace",
    "workPath",
    "root",
    "state",
    "egress",
    "runner",
    "image",
    "runtime",
    "selinux",
    "guestNode",
    "guestImage",
  ],
  number: ["concurrency", "warm", "warmTotal", "warmIdleMs", "historyMs"],
  boolean: ["poll", "keep", "fresh", "readOnlyWorkspace", "temporaryHome", "protectGit"],
  list: ["hide", "hosts"],
};

export const variableFor = (setting: string): string => `POSTERN_${setting.replace(/[A-Z]/g, "_$&").toUpperCase()}`;

/** Text from a flag or a variable, as a number if it is one. Anything else is left for the schema to name. */
export const numberIfNumeric = (text: string): number | string => (/^-?\d+(\.\d+)?$/.test(text) ? Number(text) : text);

function convert(kind: Kind, name: string, text: string): unknown {
  if (kind === "number") return numberIfNumeric(text.trim());
  if (kind === "list") return text.split(",").map((item) => item.trim());
  if (kind === "text") return text;
  if (/^(1|true|yes|on)$/i.test(text)) return true;
  if (/^(0|false|no|off)$/i.test(text)) return false;
  throw new PosternError("invalid_config", `${name} is ${quote(text)}: use true or false`);
}

/** The settings that `POSTERN_*` variables give, each beside its variable's name. An empty variable counts as unset. */
export function* settingsFromVariables(env: NodeJS.ProcessEnv): Generator<[string, Record<string, unknown>]> {
  for (const [kind, settings] of Object.entries(KINDS) as [Kind, string[]][]) {
    for (const setting of settings) {
      const name = variableFor(setting);
      if (env[name]) yield [name, { [setting]: convert(kind, name, env[name]) }];
    }
  }
  for (const limit of [...Object.keys(DEFAULT_LIMITS), "diskBytes"]) {
    const name = variableFor(`limit_${limit}`);
    if (env[name]) yield [name, { limits: { [limit]: numberIfNumeric(env[name].trim()) } }];
  }
}
