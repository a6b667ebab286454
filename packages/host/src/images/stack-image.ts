import { cpSync, readdirSync, readFileSync } from "node:fs";
import { join } from "node:path";
import { debugFailure } from "@postern/protocol";
import { DEFAULT_IMAGE, shortHash } from "@postern/settings";
import type { Engine } from "../engine/engine.ts";
import { BUNDLE_DIR } from "../runtime/installation.ts";
import { buildFolder, withStaging } from "./build.ts";
import { findImage } from "./find-image.ts";
import { provideImage } from "./images.ts";
import { addLinuxAddons } from "./npm.ts";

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

/** Builds the stack's image if it is missing, holds another build of Postern, or is wanted `anew`. Gives its id. */
export async function provideStackImage(engine: Engine, anew = false): Promise<string> {
  const labels = { [BUILD_LABEL]: thisBuild() };
  const present = await findImage(engine, STACK_IMAGE);
  if (present && present.config.Labels?.[BUILD_LABEL] === labels[BUILD_LABEL] && !anew) return present.id;
  const base = await provideImage(engine, DEFAULT_IMAGE);
  engine.notice(`building image ${STACK_IMAGE} from the installed files`);
  await withStaging(async (context) => {
    cpSync(BUNDLE_DIR, join(context, "dist"), { recursive: true });
    cpSync(RECIPE, join(context, "docker"), { recursive: true });
    await addLinuxAddons(join(context, "dist"), base.arch, engine.signal);
    const buildargs = { BASE: base.id, PREBUILT: "1" };
    const options = { t: STACK_IMAGE, dockerfile: "docker/Dockerfile", buildargs, labels };
    await buildFolder(engine, context, options, debugFailure("the stack's build"));
  });
  return (await engine.docker.getImage(STACK_IMAGE).inspect()).Id;
}
