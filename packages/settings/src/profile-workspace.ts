import { statSync } from "node:fs";
import { PosternError, quote } from "@postern/protocol";
import { realPath } from "./paths.ts";
import { checkApart, ownerOf, type Places } from "./places.ts";
import type { Settings } from "./schema.ts";

/** The real path of a profile's own work tree; undefined when that is the host's. Throws `invalid_config`. */
export function checkWorkspace(profile: string, path: string, settings: Settings, places: Partial<Places>) {
  const name = `profiles.${profile}.workspace`;
  const refuse = (fault: string) => new PosternError("invalid_config", `${name} ${quote(path)} ${fault}`);
  if (!statSync(path, { throwIfNoEntry: false })?.isDirectory()) throw refuse("is not a folder: create it first");
  const real = realPath(path);
  if (real === places.workspace) return undefined;
  const { uid } = ownerOf(places.workspace ?? real);
  if (ownerOf(real).uid !== uid) throw refuse(`must belong to user ${uid}, like the main work tree: chown it`);

  const profiles = Object.values(settings.profiles);
  const mounts = [settings, ...profiles].flatMap(({ mounts }) => mounts.map(({ source }) => source));
  const trees = profiles.flatMap(({ workspace }) => (workspace && realPath(workspace) !== real ? workspace : []));
  const others = [...mounts.map((one) => ["mount", one]), ...trees.map((one) => ["another profile's workspace", one])];
  for (const other of [...Object.entries(places), ...others]) checkApart([[name, path], other as [string, string]]);
  return real;
}
