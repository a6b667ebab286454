import { join } from "node:path";
import type { Registries, UserSettings } from "./user-settings.ts";

const PUBLIC = "https://proxy.golang.org";
/** The public proxy sends its larger modules on to a bucket of its own. */
const OF_PUBLIC = ["GET proxy.golang.org/*", "GET storage.googleapis.com/proxy-golang-org-prod/*"];
/** Which modules are checked, and against what. */
const PASSED = ["GOSUMDB", "GONOSUMDB", "GOPRIVATE", "GONOPROXY"];

const parseEnv = (text: string): Record<string, string> =>
  Object.fromEntries([...text.matchAll(/^(\w+)=(.*?)\r?$/gm)].map(([, name, value]) => [name, value]));

export async function goRegistries(user: UserSettings): Promise<Registries> {
  const usual = [join(user.home, "Library/Application Support"), user.path("XDG_CONFIG_HOME", ".config")];
  const named = user.variable("GOENV");
  const files = named ? [named] : usual.map((folder) => join(folder, "go/env"));
  const written = Object.assign({}, ...(await Promise.all(files.map((path) => user.read(path, parseEnv)))));
  const setting = (name: string): string | undefined => user.variable(name) ?? written[name];
  const sources: Registries["sources"] = [];
  // The separators say when Go tries the next, so they stay.
  const GOPROXY = (setting("GOPROXY") || `${PUBLIC},direct`).replace(/[^,|\s]+/g, (entry) => {
    if (entry === "direct" || entry === "off") return entry;
    const [source] = user.source(entry.includes(":/") ? entry : `https://${entry}`, "Go's GOPROXY");
    if (source && source.url !== `${PUBLIC}/`) sources.push(source);
    return source?.url.replace(/\/$/, "") ?? "";
  });
  const passed = PASSED.flatMap((name) => (setting(name) ? [[name, setting(name)]] : []));
  const checksPublicly = (setting("GOSUMDB") || "sum.golang.org") === "sum.golang.org";
  return {
    sources: await user.withNetrc(sources),
    open: [
      ...(GOPROXY.split(/[,|]/).includes(PUBLIC) ? OF_PUBLIC : []),
      ...(checksPublicly ? ["GET sum.golang.org/*"] : []),
    ],
    variables: { GOPROXY, ...Object.fromEntries(passed) },
  };
}
