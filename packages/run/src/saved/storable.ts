import { join } from "node:path";
import { PosternError, quote, userPath } from "@postern/protocol";
import { isWithin, realPath } from "@postern/settings";
import { type Choices, choicesIn, flagName, nameOf } from "./choices.ts";
import type { SavedPlace } from "./place.ts";
import { commandLooksSecret, looksSecret } from "./secrets.ts";

function checkNoSecret({ command = [], env: variables = [], ...others }: Choices, env: NodeJS.ProcessEnv): void {
  const refusal = (what: string, wayOut: string) =>
    new PosternError("invalid_config", `${what} seems to hold a secret, which is never saved: ${wayOut}`);
  for (const name of variables.filter((entry) => looksSecret(entry, env)).map(nameOf)) {
    throw refusal(`-e ${name}`, `export ${name} and save a bare -e ${name}, which copies it at each run`);
  }
  if (commandLooksSecret(command, env)) throw refusal("the command", "pass it in a variable, with a bare -e NAME");
  for (const [name, value] of Object.entries(others)) {
    if (![value].flat().some((entry) => looksSecret(String(entry), env))) continue;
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
  return choicesIn({
    ...typed,
    config: typed.config && outside("--config", typed.config),
    egressLog: typed.egressLog && outside("--egress-log", typed.egressLog),
    ca: typed.ca?.map((file) => outside("--ca", file)),
    hide: typed.hide?.map((entry) => join(subfolder, entry)),
  });
}
