import { join } from "node:path";
import ini from "ini";
import type { Registries, UserSettings } from "./user-settings.ts";

const PUBLIC = "https://pypi.org/simple";

/** pip's files may say `name: value`, and go on in indented lines. */
function parsePip(text: string): Record<string, unknown> {
  const { global, install } = ini.parse(text.replace(/\r?\n[ \t]+(?=[^\s#;])/g, " ").replace(/^([\w-]+)\s*:/gm, "$1="));
  const settings = Object.entries({ ...global, ...install });
  return Object.fromEntries(settings.map(([name, value]) => [name.replaceAll("_", "-"), value]));
}

async function configOf(user: UserSettings): Promise<Record<string, unknown>> {
  const named = user.variable("PIP_CONFIG_FILE");
  const folders = [".pip", "Library/Application Support/pip"].map((folder) => join(user.home, folder));
  const own = [...folders, join(user.path("XDG_CONFIG_HOME", ".config"), "pip")];
  // As for pip, a named file takes the place of the user's, and /dev/null of all.
  const usual = ["/etc/xdg/pip", "/etc", ...(named ? [] : own)].map((folder) => join(folder, "pip.conf"));
  const files = named === "/dev/null" ? [] : [...usual, named];
  return Object.assign({}, ...(await Promise.all(files.map((path) => user.read(path, parsePip)))));
}

export async function pypiRegistries(user: UserSettings): Promise<Registries> {
  const config = await configOf(user);
  const variableOf = (name: string) => `PIP_${name.toUpperCase().replaceAll("-", "_")}`;
  const words = (name: string) => String(user.variable(variableOf(name)) ?? config[name] ?? "").match(/\S+/g) ?? [];
  const sourcesOf = (name: string) => words(name).flatMap((address) => user.source(address, `pip's ${name}`));
  const [index, extra] = [sourcesOf("index-url"), sourcesOf("extra-index-url")];
  const settings = Object.entries({
    "index-url": index.map(({ url }) => url).join(" "),
    "extra-index-url": extra.map(({ url }) => url).join(" "),
    "trusted-host": words("trusted-host").join(" "),
  }).filter(([, value]) => value);
  const sources = await user.withNetrc([...index, ...extra]);
  const isPublic = index.length === 0 || sources.some(({ url }) => url.startsWith(PUBLIC));
  const lines = settings.map(([name, value]) => `${name}=${value}\n`).join("");
  return {
    // An index's files lie beside it.
    sources: sources.map((source) => ({ ...source, scope: source.url.replace(/\/\+?simple\/*$/, "") })),
    open: isPublic ? ["GET pypi.org/*", "GET files.pythonhosted.org/*"] : [],
    variables: {
      ...Object.fromEntries(settings.map(([name, value]) => [variableOf(name), value])),
      ...(index[0] && { UV_DEFAULT_INDEX: index[0].url }),
    },
    files: lines ? { ".config/pip/pip.conf": `[global]\n${lines}` } : {},
  };
}
