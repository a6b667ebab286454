import { basename } from "node:path";
import {
  commandLooksSecret,
  holdsCredential,
  isSecretName,
  looksRandom,
  looksSecret,
  placeholderFor,
} from "@postern/system";
import { isTable, type Table } from "./settings-file.ts";

/** One MCP server of the user's, as a sandbox may have it. */
export interface FittedServer {
  /** Absent for one that cannot work inside. */
  settings?: Table;
  /** Why it cannot, or what it still needs. */
  remark?: string | undefined;
  /** Where it is called, as a rule names it. */
  host?: string;
  /** By the name of its placeholder. */
  secrets?: Record<string, string>;
}

/** `${NAME}`, `${NAME:-default}`, `$NAME` and OpenCode's `{env:NAME}`. */
const REFERENCE = /\$\{(\w+)(?::-([^}]*))?\}|\$([A-Z_][A-Z\d_]*)|\{env:(\w+)\}/g;
const HOST_PATH = /^([\w-]+=)?(~|\/(?!(tmp|work)(\/|$))|\$\{?HOME\b)/;
const LOOPBACK = /^(localhost|127\.0\.0\.1|\[::1\])$/;
const FETCHES_FROM: [programs: RegExp, set: string][] = [
  [/^(npx|bunx|pnpm)$/, "@npm"],
  [/^(uvx|pipx)$/, "@pypi"],
];

const holdsRandom = (text: string): boolean => text.split(/[^\w+.-]/).some(looksRandom);

const textsIn = (table: unknown): [string, string][] =>
  Object.entries(isTable(table) ? table : {}).map(([name, value]) => [name, String(value)]);

/** The settings that say how to use a server, and cannot hold a secret. */
const plainSettings = (server: Table): Table =>
  Object.fromEntries(
    Object.entries(server).filter(
      ([key, value]) => ["boolean", "number"].includes(typeof value) || /^(type|\w+_tools|\w+Tools)$/.test(key),
    ),
  );

/** A value with the user's variables in it. Undefined when it refers to one that is not set, or to a file. */
function filled(name: string, written: string, env: NodeJS.ProcessEnv): { value: string; secret: boolean } | undefined {
  const names = [name];
  let whole = !written.includes("{file:");
  const value = written.replace(REFERENCE, (_, braced, otherwise, bare, ofOpenCode) => {
    const variable = braced ?? bare ?? ofOpenCode;
    names.push(variable);
    whole &&= Boolean(env[variable]) || otherwise !== undefined;
    return env[variable] || otherwise;
  });
  const secret = names.some(isSecretName) || looksSecret(value, env) || holdsRandom(value);
  return whole ? { value, secret } : undefined;
}

function remoteServer(label: string, server: Table, env: NodeJS.ProcessEnv): FittedServer {
  const urlKey = server.httpUrl ? "httpUrl" : "url";
  const address = filled("url", String(server[urlKey]), env)?.value ?? "";
  if (!/^https?:/.test(address) || !URL.canParse(address)) return { remark: "has no http or https URL" };
  const { protocol, host, hostname, port, username, pathname, searchParams } = new URL(address);
  const hasToken = holdsRandom(`${pathname}?${searchParams}`) || [...searchParams.keys()].some(isSecretName);
  if (username || hasToken || holdsCredential(address, env)) {
    return { remark: "has a secret in its URL, and the proxy adds secrets only to headers" };
  }
  if (isTable(server.oauth) && server.oauth.enabled !== false) return { remark: "signs in with OAuth, in a browser" };
  // Codex names variables in settings of their own.
  const { bearer_token_env_var: bearer, env_http_headers: named, http_headers: ofCodex } = server;
  const written = [
    ...textsIn(server.headers ?? ofCodex),
    ...textsIn(named).map(([header, variable]): [string, string] => [header, `{env:${variable}}`]),
    ...textsIn(bearer && { Authorization: `Bearer {env:${bearer}}` }),
  ];
  const headers: Record<string, string> = {};
  const secrets: Record<string, string> = {};
  for (const [header, text] of written) {
    const found = filled(header, text, env);
    if (!found) return { remark: `takes its header ${header} from a file, or a variable that is not set` };
    const name = `${label}_${header}`.toUpperCase().replace(/\W/g, "_");
    const [, scheme = "", value = ""] = /^(\w+ +)?(.*)$/s.exec(found.value) ?? [];
    if (found.secret && value) secrets[name] = value;
    headers[header] = name in secrets ? scheme + placeholderFor(name) : found.value;
  }
  if (server.headersHelper) return { remark: "takes its headers from a program of this machine" };
  const hasSecrets = Object.keys(secrets).length > 0;
  if (hasSecrets && protocol === "http:") return { remark: "has a secret, which the proxy sends only over HTTPS" };
  const headersKey = bearer || named || ofCodex ? "http_headers" : "headers";
  const settings = {
    ...plainSettings(server),
    [urlKey]: address,
    ...(written.length > 0 && { [headersKey]: headers }),
  };
  if (!LOOPBACK.test(hostname)) return { settings, host, secrets };
  if (hasSecrets) return { remark: "is on this machine's loopback, where the proxy cannot add its secret" };
  return {
    settings,
    remark: `is on this machine's loopback, so it needs --forward ${port || (protocol === "http:" ? 80 : 443)}`,
  };
}

function localServer(server: Table, env: NodeJS.ProcessEnv, bound: string[]): FittedServer {
  const words = [server.command, server.args ?? []].flat().map(String);
  const program = basename(words[0] ?? "");
  if (/^(docker|podman)$/.test(program)) return { remark: "starts a container, and a sandbox has no engine" };
  if (commandLooksSecret(words, env) || words.some(holdsRandom)) {
    return { remark: "has a secret in its command line, and the proxy adds secrets only to headers" };
  }
  const path = [...words, String(server.cwd ?? "")].find((word) => HOST_PATH.test(word));
  if (path) return { remark: `needs ${path}, which is on this machine` };
  const envKey = server.environment ? "environment" : "env";
  const passed = [server.env_vars ?? []].flat().flatMap((name) => (env[`${name}`] ? [[name, `{env:${name}}`]] : []));
  const variables: Record<string, string> = {};
  const secrets: Record<string, string> = {};
  for (const [name, text] of [...textsIn(server[envKey]), ...textsIn(Object.fromEntries(passed))]) {
    const found = filled(name, text, env);
    if (!found) return { remark: `takes ${name} from a file, or a variable that is not set` };
    if (found.secret && found.value.includes("://"))
      return { remark: `has a secret in the URL in ${name}, which is no header` };
    if (found.secret && found.value) secrets[name] = found.value;
    variables[name] = name in secrets ? placeholderFor(name) : found.value;
  }
  const set = FETCHES_FROM.find(([programs]) => programs.test(program))?.[1];
  const needs = [
    ...Object.keys(secrets).flatMap((name) => (bound.includes(name) ? [] : `--secret ${name}@HOST`)),
    ...(program === "npx" || program === "node" ? [] : [`${program} in the image`]),
    ...(set && !bound.includes(set) ? [`--allow ${set}`] : []),
  ];
  const { command, args, cwd } = server;
  const how = Object.entries({ command, args, cwd, [envKey]: variables }).filter(([, value]) => value !== undefined);
  const settings = { ...plainSettings(server), ...Object.fromEntries(how) };
  return { settings, secrets, remark: needs.length > 0 ? `needs ${needs.join(" and ")}` : undefined };
}

/** `label` starts the names of its headers' placeholders. `granted` are the run's secrets, by name, and its sets. */
export function fitServer(label: string, server: unknown, env: NodeJS.ProcessEnv, granted: string[]): FittedServer {
  if (!isTable(server)) return { remark: "has no settings" };
  if (server.enabled === false || server.disabled === true) return { remark: "is turned off" };
  if (server.url || server.httpUrl) return remoteServer(label, server, env);
  return server.command ? localServer(server, env, granted) : { remark: "has neither a command nor a URL" };
}
