import { relative, resolve } from "node:path";
import { keyFileVariable, type Settings as ProxySettings, type Route } from "@postern/egress";
import { PosternError, quote, type RunInput, userPath } from "@postern/protocol";
import { hidePredicate, type Settings } from "@postern/settings";
import { isWithin, realPath } from "@postern/system";
import type { RunContext } from "../runs/run-part.ts";

/** A shorter key is a dummy, as for a local model, and would be found in unrelated words. */
const SHORTEST_REAL_KEY = 16;

type Profile = Pick<Settings, "env" | "share" | "show" | "mounts">;

const fileOfKey = ({ keyFile, keyVariable }: Route, env: NodeJS.ProcessEnv): string | undefined =>
  keyFile ?? (keyVariable && !env[keyVariable]?.trim() ? env[keyFileVariable(keyVariable)] : undefined);

/** The part of the request or the config that holds the key, if any does. */
function carrierOf(key: string, request: RunInput, profiles: Profile[]): string | undefined {
  const holds = (text: string) => key.length >= SHORTEST_REAL_KEY && text.includes(key);
  const variableIn = (env: Record<string, string> = {}) =>
    Object.entries(env).find(([, value]) => value.trim() === key || holds(value))?.[0];
  const given = variableIn(request.env);
  if (given) return `-e ${quote(given)}`;
  const configured = profiles.map(({ env }) => variableIn(env)).find(Boolean);
  if (configured) return `the config's variable ${quote(configured)}`;
  return request.argv.some(holds) ? "an argument" : undefined;
}

const profilesOf = (settings: Settings): Profile[] => [settings, ...Object.values(settings.profiles)];

/** A private copy of the work tree lacks the file. What is mounted has it. */
function checkKeyFile(given: string, settings: Settings): void {
  const [file, workspace] = [realPath(userPath(given)), realPath(resolve(settings.workspace ?? "."))];
  const refusal = (place: string, orElse: string) =>
    new PosternError(
      "invalid_config",
      `the key file ${quote(file)} is in ${place}, where the sandbox can read it: move it out, or ${orElse}`,
    );
  const profiles = profilesOf(settings);
  const mount = profiles.flatMap(({ mounts }) => mounts).find(({ source }) => isWithin(realPath(source), file));
  if (mount) throw refusal(`the mount at ${quote(mount.target)}`, "remove the mount");
  const isLive = settings.workTree === "shared" || settings.runner === "local";
  if (isLive && isWithin(workspace, file)) throw refusal("the work tree", "give the sandbox a private copy");
  const shared = profiles.flatMap(({ share }) => share).find((folder) => isWithin(resolve(workspace, folder), file));
  if (shared) throw refusal(`the shared folder ${quote(shared)}`, "do not share that");
}

/** `what` is kept from the sandbox by that which `since` names. */
const exposure = (carrier: string, what: string, since: string) =>
  new PosternError("invalid_request", `${carrier} would put ${what} in the sandbox: leave it out, since ${since}`);

const BY_PLACEHOLDER = "--secret gives it a placeholder";

/** Refuses a secret's file or dotenv file that a sandbox would get as it is. */
export function checkSecretFile(name: string, given: string, settings: Settings): void {
  checkKeyFile(given, settings);
  const [file, workspace] = [realPath(userPath(given)), realPath(resolve(settings.workspace ?? "."))];
  const shows = ({ show }: Profile) => show.includes(name) || hidePredicate(show)(relative(workspace, file));
  if (isWithin(workspace, file) && profilesOf(settings).some(shows))
    throw exposure("--show", `the secret ${name}`, BY_PLACEHOLDER);
}

/** Refuses the slips that would hand the sandbox what the proxy is there to keep from it. `passwords` are git's. */
export function checkUnexposed({ routes, secrets }: ProxySettings, passwords: string[], { plan, request }: RunContext) {
  function check(value: string, what: string, since: string): void {
    const carrier = carrierOf(value, request, profilesOf(plan));
    if (carrier) throw exposure(carrier, what, since);
  }
  for (const route of routes) {
    if (!route.key) continue;
    check(route.key, `the key of the route ${route.name}`, "the proxy adds it");
    const file = fileOfKey(route, process.env);
    if (file) checkKeyFile(file, plan);
  }
  for (const { name, value, file } of secrets.flatMap(({ credential }) => credential ?? [])) {
    check(value, `the secret ${name}`, BY_PLACEHOLDER);
    if (file) checkSecretFile(name, file, plan);
  }
  for (const password of passwords) check(password, "git's credential", "--git-auth adds it");
}
