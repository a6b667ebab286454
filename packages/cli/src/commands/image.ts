import { type ImageChoice, provideOwnImage } from "@postern/host";
import { resolvePlan } from "@postern/settings";
import { print, say } from "../say.ts";
import { untilStopped } from "../stop-signal.ts";

export const image = (flags: ImageChoice & { json?: boolean; config?: string }): Promise<number> =>
  untilStopped(async (signal) => {
    const agents = flags.agent === undefined ? undefined : resolvePlan("image", { config: flags.config }).agents;
    const made = await provideOwnImage({ ...flags, agents, eager: true }, say, signal);
    await print(flags.json ? JSON.stringify(made) : made.name);
  });
