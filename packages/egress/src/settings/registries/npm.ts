import { join } from "node:path";
import { PosternError, printable } from "@postern/protocol";
import { runProgram, VARIABLES } from "@postern/system";
import ini from "ini";
import { basic, type Login, type Registries, type Source, type UserSettings } from "./user-settings.ts";

const PUBLIC = "https://registry.npmjs.org/";
const OF_INTEREST = /^npm_config_((@.+:)?registry|\/\/.+|userconfig|globalconfig)$/i;
const AUDIT = ["-/npm/v1/security/advisories/bulk", "-/npm/v1/security/audits", "-/npm/v1/security/audits/quick"];

type Config = Record<string, string | undefined>;

function fromVariables(user: UserSettings): Config {
  // npm hands its scripts the settings of the project's .npmrc under these names, in lower case.
  const isOwn = (name: string) => !(user.env.npm_execpath && name.startsWith("npm_config_"));
  const names = Object.keys(user.env).filter((name) => OF_INTEREST.test(name) && isOwn(name) && user.env[name]);
  const setting = (name: string) => (name.includes("//") ? name : name.toLowerCase()).slice("npm_config_".length);
  return Object.fromEntries(names.sort().map((name) => [setting(name), user.variable(name)]));
}

/** It depends on where npm is installed. Undefined on a machine without npm. */
async function globalFile({ env }: UserSettings): Promise<string | undefined> {
  // With --global, npm reads no project's .npmrc, which a sandbox may have written.
  const how = { from: env, inherit: [VARIABLES.npm], timeout: 30_000 };
  const { code, failure, stdout } = await runProgram("npm", ["config", "get", "globalconfig", "--global"], how);
  if (!failure || code === "ENOENT") return stdout || undefined;
  const message = `@npm needs this machine's npm, which did not answer (${printable(failure)}): allow the registry's host instead`;
  throw new PosternError("invalid_config", message);
}

async function configOf(user: UserSettings): Promise<(name: string) => Config> {
  const given = fromVariables(user);
  const global = given.globalconfig ?? (await globalFile(user)) ?? "/dev/null";
  user.places.NPM_CONFIG_GLOBALCONFIG = global;
  const own = given.userconfig ?? join(user.home, ".npmrc");
  const config = {
    registry: PUBLIC,
    ...(await user.read(global, ini.parse)),
    ...(await user.read(own, ini.parse)),
    ...given,
  };
  const filled = (text: unknown) => String(text).replace(/\$\{(\w+)\??\}/g, (_, name) => user.variable(name) ?? "");
  return (pattern) => {
    const wanted = Object.entries(config).filter(([name]) => new RegExp(pattern).test(name));
    return Object.fromEntries(wanted.map(([name, value]) => [name, filled(value)]));
  };
}

/** By `//host/path/`, as npm keeps them. */
function loginsIn(config: Config): Map<string, Login> {
  const logins = new Map<string, Login>();
  for (const place of new Set(Object.keys(config).map((name) => name.slice(0, name.lastIndexOf(":"))))) {
    const [token, auth, name, password] = ["_authToken", "_auth", "username", "_password"].map(
      (field) => config[`${place}:${field}`],
    );
    const key = place.replace(/\/*$/, "/");
    if (token) logins.set(key, { prefix: "Bearer ", value: token });
    else if (auth) logins.set(key, { prefix: "Basic ", value: auth });
    else if (name && password) logins.set(key, basic(name, Buffer.from(password, "base64").toString()));
  }
  return logins;
}

export async function npmRegistries(user: UserSettings): Promise<Registries> {
  const settings = await configOf(user);
  const logins = [...loginsIn(settings("^//"))].sort(([one], [other]) => other.length - one.length);
  const named = Object.entries(settings("^(@[\\w.-]+:)?registry$")).flatMap(([name, address = ""]) =>
    user.source(address, `npm's ${name}`).map((source) => ({ name, ...source })),
  );
  const sources = named.flatMap(({ url, login }): Source[] => {
    const { protocol, host, pathname } = new URL(url);
    const place = `//${host}${pathname}`.replace(/\/*$/, "/");
    // A login for a whole host goes to the registry's part of it alone. Tarballs may lie at a path with its own.
    const beside = logins.filter(([key]) => key.startsWith(`//${host}/`) && !place.startsWith(key));
    return [
      { url, login: login ?? logins.find(([key]) => place.startsWith(key))?.[1], posts: AUDIT },
      ...beside.map(([key, other]) => ({ url: protocol + key, login: other })),
    ];
  });
  const registry = named.find(({ name }) => name === "registry")?.url;
  const lines = named
    .filter(({ url, name }) => name !== "registry" || url !== PUBLIC)
    .map(({ name, url }) => `${name}=${url}\n`);
  return {
    sources,
    variables: registry ? { npm_config_registry: registry } : {},
    files: lines.length > 0 ? { ".npmrc": lines.join("") } : {},
  };
}
