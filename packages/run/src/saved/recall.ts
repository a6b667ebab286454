import { hiddenFromSubfolder, variableFor } from "@postern/settings";
import { type Choices, choicesIn, nameOf } from "./choices.ts";
import type { SavedPlace } from "./place.ts";

/** The choices that a `POSTERN_*` variable can give too. */
const WITH_VARIABLES = ["image", "runner", "workPath", "config", "whoami", "temporaryHome"] as const;

/** Saved choices as they apply in this work tree and this shell, whose variables outrank them. */
export function recall(saved: Choices, place: SavedPlace, env: NodeJS.ProcessEnv, notice: (text: string) => void) {
  const isGiven = (setting: string) => Boolean(env[variableFor(setting)]);
  const hasValue = (entry: string) => {
    if (entry.includes("=") || env[entry] !== undefined) return true;
    notice(`the saved --env ${entry} is left out, since that variable is not set`);
    return false;
  };
  return choicesIn({
    ...saved,
    ...Object.fromEntries(WITH_VARIABLES.filter(isGiven).map((name) => [name, undefined])),
    limit: saved.limit?.filter((entry) => !isGiven(`limit_${nameOf(entry)}`)),
    env: saved.env?.filter(hasValue),
    hide: saved.hide?.flatMap((entry) => hiddenFromSubfolder(entry, place.subfolder)),
  });
}
