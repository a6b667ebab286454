import { Engine } from "@postern/host/runners/docker/engine";
import { buildDefaultImage, provideImage } from "@postern/host/runners/docker/images";
import { DEFAULT_IMAGE } from "@postern/host/settings/schema";
import { print, say } from "../say.ts";

export async function image(flags: { rebuild?: boolean; offline?: boolean; json?: boolean }): Promise<number> {
  const engine = new Engine();
  await engine.info();
  if (flags.rebuild || flags.offline) await buildDefaultImage(engine, say, flags.offline);
  const { id } = await provideImage(engine, DEFAULT_IMAGE, say);
  await print(flags.json ? JSON.stringify({ name: DEFAULT_IMAGE, id }) : DEFAULT_IMAGE);
  return 0;
}
