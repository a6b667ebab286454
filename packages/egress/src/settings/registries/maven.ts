import { join } from "node:path";
import { XMLBuilder, XMLParser } from "fast-xml-parser";
import { basic, type Registries, type Source, type UserSettings } from "./user-settings.ts";

const PUBLIC = ["GET repo.maven.apache.org/maven2/*", "GET repo1.maven.org/maven2/*"];
const LISTS = ["server", "mirror", "profile", "repository", "pluginRepository"];

type Entry = Partial<Record<"id" | "url" | "mirrorOf" | "username" | "password", string>>;
interface Settings {
  servers?: { server?: Entry[] };
  mirrors?: { mirror?: Entry[] };
  profiles?: {
    profile?: { repositories?: { repository?: Entry[] }; pluginRepositories?: { pluginRepository?: Entry[] } }[];
  };
}

/** The mirrors and repositories of the user's `settings.xml`. A password that Maven has encrypted is not used. */
export async function mavenRegistries(user: UserSettings): Promise<Registries> {
  const parser = new XMLParser({ parseTagValue: false, isArray: (name) => LISTS.includes(name) });
  const parse = (text: string): Settings | undefined => parser.parse(text, true).settings;
  const { servers, mirrors, profiles } = (await user.read(join(user.home, ".m2/settings.xml"), parse)) ?? {};
  const filled = (text = "") => String(text).replace(/\$\{env\.(\w+)\}/g, (_, name) => user.variable(name) ?? "");
  function sourceOf({ id, url }: Entry): Source[] {
    const server = servers?.server?.find((one) => one.id === id);
    const password = filled(server?.password);
    const login = password && !/\{.*\}/.test(password) ? { login: basic(filled(server?.username), password) } : {};
    return user.source(filled(url), `Maven's repository ${id}`).map((source) => ({ ...source, ...login }));
  }
  const repositories = (profiles?.profile ?? []).flatMap((profile) => [
    ...(profile.repositories?.repository ?? []),
    ...(profile.pluginRepositories?.pluginRepository ?? []),
  ]);
  const mirrored = (mirrors?.mirror ?? []).flatMap((entry) => sourceOf(entry).map((source) => ({ entry, source })));
  const mirror = mirrored.map(({ entry: { id, mirrorOf }, source: { url } }) => ({ id, mirrorOf, url }));
  const written = new XMLBuilder({ format: true }).build({ settings: { mirrors: { mirror } } });
  return {
    sources: [...mirrored.map(({ source }) => source), ...repositories.flatMap(sourceOf)],
    open: PUBLIC,
    files: mirror.length > 0 ? { ".m2/settings.xml": written } : {},
  };
}
