import { cpSync, readdirSync, readFileSync } from "node:fs";
import { join } from "node:path";
import { DEFAULT_IMAGE, shortHash } from "@postern/settings";
import { architectureOf, type Engine, statusOf } from "../engine/engine.ts";
import { BUNDLE_DIR } from "../runtime/installation.ts";
import { followProgress, withStaging } from "./build.ts";
import type { Notice } from "./find-image.ts";
import { provideImage } from "./images.ts";
import { addLinuxAddons } from "./linux-addons.ts";

/** The image of a Compose stack's services. It is built from the installed files, and never pulled. */
export const STACK_IMAGE = "postern";

const BUILD_LABEL = "postern.build";
/** The build puts the image's Dockerfile and scripts here. */
const RECIPE = join(BUNDLE_DIR, "docker");

function thisBuild(): string {
  const scripts = readdirSync(join(RECIPE, "stack")).map((name) => join(RECIPE, "stack", name));
  const files = [join(BUNDLE_DIR, "build-id"), join(RECIPE, "Dockerfile"), ...scripts.sort()];
  return shortHash(files.map((file) => readFileSync(file, "utf8")).join());
}

async function build(engine: Engine, notice: Notice): Promise<void> {
  const base = await provideImage(engine, DEFAULT_IMAGE, notice);
  const { Architecture } = await engine.docker.getImage(base.id).inspect();
  notice(`building image ${STACK_IMAGE} from the installed files`);
  await withStaging(async (context) => {
    cpSync(BUNDLE_DIR, join(context, "dist"), { recursive: true });
    cpSync(RECIPE, join(context, "docker"), { recursive: true });
    await addLinuxAddons(join(context, "dist"), architectureOf(Architecture), engine.signal);
    const options = {
      t: STACK_IMAGE,
      dockerfile: "docker/Dockerfile",
      buildargs: { BASE: base.id, PREBUILT: "1" },
      labels: { [BUILD_LABEL]: thisBuild() },
      forcerm: true,
      abortSignal: engine.signal,
    };
    await engine.patient
      .buildImage({ context, src: ["dist", "docker"] }, options)
      .then((stream) => followProgress(stream, () => {}))
      .catch((error) => Promise.reject(engine.failure(`build ${STACK_IMAGE}`, error)));
  });
}

/** Builds the stack's image if it is missing, holds another build of Postern, or is wanted `anew`. Gives its id. */
export async function provideStackImage(engine: Engine, notice: Notice, anew = false): Promise<string> {
  const inspect = () => engine.docker.getImage(STACK_IMAGE).inspect();
  const present = await inspect().catch((error) => {
    if (statusOf(error) !== 404) throw engine.failure(`inspect image ${STACK_IMAGE}`, error);
  });
  if (present && present.Config?.Labels?.[BUILD_LABEL] === thisBuild() && !anew) return present.Id;
  await build(engine, notice);
  return (await inspect()).Id;
}
