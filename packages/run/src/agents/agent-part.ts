import { join } from "node:path";
import { type Host, imageOfAgent, provideOwnImage } from "@postern/host";
import { printable, type RunInput, shellLine } from "@postern/protocol";
import { hiddenPaths } from "@postern/settings";
import { isWithin, readStoredIfWhole, type StoredFormat, writeStored } from "@postern/system";
import { findSecrets } from "@postern/work-tree";
import * as z from "zod";
import { subjectOf } from "../review/subject.ts";
import type { RunContext, RunPart } from "../runs/run-part.ts";
import { IMPORT_DIR } from "./agent-request.ts";
import { presetOf } from "./presets.ts";

const MOST_NAMED = 8;
const NAMED_SECRETS: StoredFormat<{ paths: string[] }> = {
  what: "the list of secret files that were named",
  version: 1,
  schema: z.object({ paths: z.array(z.string()) }),
};

/** Names the .env files and private keys that an agent is about to see. Each is named once for a work tree. */
async function warnOfSecrets(host: Host, request: RunInput): Promise<void> {
  const { places, profiles, notice } = host;
  const profile = profiles.get(request.profile ?? "");
  if (!profile) return;
  const { tree } = await subjectOf(host, request);
  const file = join(places.state, "secrets-named.json");
  const named = readStoredIfWhole(NAMED_SECRETS, file)?.paths ?? [];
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
  writeStored(NAMED_SECRETS, file, { paths }, { fsync: false });
}

/** What an agent's run needs beyond its request. */
export function agentPart(agent: string, { request, plan, notice, signal }: RunContext): RunPart {
  const { agents, image, mounts, workspace } = plan;
  return {
    async prepare(folder) {
      // A host builds the images of the built-in agents only.
      if (agents?.[agent]?.npm && image === imageOfAgent(agent, agents)) {
        await provideOwnImage({ agent, agents }, notice, signal);
      }
      if (!plan.importSettings) return undefined;
      // Only this needs the parsers of TOML, JSON5 and INI.
      const { stageSettings } = await import("./import/stage-settings.ts");
      const source = join(folder.path, "import");
      const writable = [workspace, ...mounts.filter(({ readOnly }) => !readOnly).map((mount) => mount.source)];
      for (const line of stageSettings(presetOf(agent, agents), source, writable, process.env)) notice(line);
      return { mounts: [...mounts, { source, target: IMPORT_DIR, readOnly: true }] };
    },
    start: (host) => warnOfSecrets(host, request),
  };
}
