import { existsSync, readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import type { Host } from "@postern/host";
import { printable, type RunInput, shellLine } from "@postern/protocol";
import { hiddenPaths, isWithin } from "@postern/settings";
import { findSecrets } from "@postern/work-tree";
import { subjectOf } from "../review/subject.ts";

const VERSION = 1;
const MOST_NAMED = 8;

function alreadyNamed(file: string): string[] {
  try {
    return existsSync(file) ? JSON.parse(readFileSync(file, "utf8")).paths.map(String) : [];
  } catch {
    // Warning twice does no harm.
    return [];
  }
}

/** Names the .env files and private keys that an agent is about to see. Each is named once for a work tree. */
export async function warnOfSecrets(host: Host, request: RunInput): Promise<void> {
  const { places, profiles, notice } = host;
  const profile = profiles.get(request.profile ?? "");
  if (!profile) return;
  const { tree } = await subjectOf(host, request);
  const file = join(places.state, "secrets-named.json");
  const named = alreadyNamed(file);
  const hidden = hiddenPaths(tree, profile.hide);
  const visible = findSecrets(tree).filter(
    (path) => !named.includes(join(places.workspace, path)) && !hidden.some((mask) => isWithin(mask, path)),
  );
  if (visible.length === 0) return;
  const first = visible.slice(0, MOST_NAMED);
  const rest = visible.length > first.length ? ` and ${visible.length - first.length} more` : "";
  const flags = shellLine(first.flatMap((path) => ["--hide", path]));
  notice(
    `the agent can read ${first.map(printable).join(", ")}${rest}: to hide ${first.length > 1 ? "them" : "it"}, add ${flags}`,
  );
  const paths = [...named, ...first.map((path) => join(places.workspace, path))];
  writeFileSync(file, JSON.stringify({ version: VERSION, paths }));
}
