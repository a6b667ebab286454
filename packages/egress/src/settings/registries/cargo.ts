import { join } from "node:path";
import * as TOML from "smol-toml";
import type { Registries, UserSettings } from "./user-settings.ts";

const PUBLIC = ["GET index.crates.io/*", "GET static.crates.io/*"];
/** Cargo asks a private registry nothing until it has some token to send. */
const SOME_TOKEN = "postern-adds-the-login";

type Tables = Record<string, Record<string, string | undefined> | undefined>;
type Config = { registries?: Tables; source?: Tables };

const variableOf = (name: string, field: string) =>
  `CARGO_REGISTRIES_${name.toUpperCase().replaceAll("-", "_")}_${field}`;

/** Registries with an index in git are left out, and so is the token of crates.io, which serves only to publish. */
export async function cargoRegistries(user: UserSettings): Promise<Registries> {
  const home = user.path("CARGO_HOME", ".cargo");
  const read = async (name: string): Promise<Config> =>
    (await user.read(join(home, name), TOML.parse)) ?? (await user.read(join(home, `${name}.toml`), TOML.parse)) ?? {};
  const { registries = {}, source: replacing = {} } = await read("config");
  const inVariables = Object.keys(user.env).flatMap((name) => /^CARGO_REGISTRIES_(\w+)_INDEX$/.exec(name)?.[1] ?? []);
  const names = [...inVariables.map((name) => name.toLowerCase().replaceAll("_", "-")), ...Object.keys(registries)];
  const sparse = (index: unknown, name: string) =>
    user.source(/^sparse\+(.*)/.exec(String(index))?.[1] ?? "", `Cargo's registry ${name}`);
  const found: Required<Registries> = { sources: [], open: PUBLIC, variables: {}, files: {} };
  const inside: Required<Config> = { registries: {}, source: {} };
  const stored = names.length > 0 ? (await read("credentials")).registries : undefined;
  for (const name of new Set(names)) {
    for (const source of sparse(user.variable(variableOf(name, "INDEX")) ?? registries[name]?.index, name)) {
      const token = user.variable(variableOf(name, "TOKEN")) ?? stored?.[name]?.token ?? registries[name]?.token;
      const [, prefix = "", value = ""] = /^((?:Bearer|Basic) )?(.*)$/s.exec(token ?? "") ?? [];
      // A registry's crates lie beside its index.
      const scope = source.url.replace(/\/index\/*$/, "");
      found.sources.push({ ...source, scope, ...(value && { login: { prefix, value } }) });
      inside.registries[name] = { index: `sparse+${source.url}` };
      found.variables[variableOf(name, "INDEX")] = `sparse+${source.url}`;
      if (!value) continue;
      found.variables[variableOf(name, "TOKEN")] = SOME_TOKEN;
      found.variables[variableOf(name, "CREDENTIAL_PROVIDER")] = "cargo:token";
    }
  }
  for (const [name, settings] of Object.entries(replacing)) {
    for (const source of sparse(settings?.registry, name)) {
      found.sources.push(source);
      inside.source[name] = { registry: `sparse+${source.url}` };
    }
  }
  const mirror = replacing["crates-io"]?.["replace-with"];
  if (mirror && (inside.source[mirror] || inside.registries[mirror]))
    inside.source["crates-io"] = { "replace-with": mirror };
  if (found.sources.length > 0) found.files[".cargo/config.toml"] = TOML.stringify(inside);
  return found;
}
