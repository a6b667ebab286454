import { join } from "node:path";
import { imageOfAgent, provideOwnImage } from "@postern/host";
import type { RunContext, RunPart } from "../runs/run-part.ts";
import { IMPORT_DIR, presetOf } from "./presets.ts";

/** What an agent's run needs beyond its request. */
export function agentPart(agent: string, { plan, notice, signal }: RunContext): RunPart {
  const { agents, image, mounts } = plan;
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
      for (const line of await stageSettings(presetOf(agent, agents), source, plan, process.env)) notice(line);
      return { mounts: [...mounts, { source, target: IMPORT_DIR, readOnly: true }] };
    },
  };
}
