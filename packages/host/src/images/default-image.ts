import { mkdirSync, statSync, writeFileSync } from "node:fs";
import { dirname, join } from "node:path";
import { messageOf } from "@postern/protocol";
import { DEFAULT_IMAGE, userFolder } from "@postern/settings";
import type { Engine } from "../engine/engine.ts";
import { findImage, STAND_IN } from "./find-image.ts";
import { importMachineImage } from "./machine-image.ts";
import { canPull, pull } from "./pull.ts";

type Notice = (message: string) => void;

const ASK_EVERY_MS = 6 * 60 * 60 * 1000;
const ANSWER_WITHIN_MS = 4000;

/** The default image is this one under Postern's name. That name is never pulled, since anyone could publish under it. */
const source = (): string => process.env.POSTERN_BASE_IMAGE || "node:22-bookworm";

/** Makes the default image from its source, or from the engine's copy of that. Says why if there is neither. */
export async function takeRealImage(engine: Engine, notice: Notice): Promise<boolean> {
  const copy = await findImage(engine, source());
  try {
    await pull(engine, source(), notice);
  } catch (error) {
    engine.signal.throwIfAborted();
    notice(copy ? `${source()} cannot be pulled, so the engine's own copy is used` : messageOf(error));
    if (!copy) return false;
  }
  await engine.docker.getImage(source()).tag({ repo: DEFAULT_IMAGE, tag: "latest" });
  return true;
}

/** Makes the default image anew. One that the user wanted `fromMachine` is no stand-in, and stays. */
export async function buildDefaultImage(engine: Engine, notice: Notice, fromMachine = false): Promise<void> {
  if (fromMachine) return importMachineImage(engine, DEFAULT_IMAGE, notice);
  if (await takeRealImage(engine, notice)) return;
  await importMachineImage(engine, DEFAULT_IMAGE, notice, STAND_IN);
}

/** Whether it is time to try again to replace a stand-in. A yes counts as a try, so that few runs wait for one. */
export function takeTurnToReplace(name: string, since: number): boolean {
  const stamp = join(userFolder("CACHE"), "stand-ins", name);
  try {
    const tried = statSync(stamp, { throwIfNoEntry: false })?.mtimeMs ?? 0;
    if (Date.now() - Math.max(since, tried) < ASK_EVERY_MS) return false;
    mkdirSync(dirname(stamp), { recursive: true });
    writeFileSync(stamp, "");
    return true;
  } catch {
    // With nowhere to note a try, every run would make one.
    return false;
  }
}

export const realImageIsOffered = async (engine: Engine): Promise<boolean> =>
  (await findImage(engine, source())) !== undefined || canPull(engine, source(), ANSWER_WITHIN_MS);
