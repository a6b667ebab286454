import { existsSync, mkdirSync, readFileSync, rmSync } from "node:fs";
import { dirname } from "node:path";
import { messageOf, PosternError, parseDocument, quote, text, validate } from "@postern/protocol";
import { formatVersion, isWithin, realPath } from "@postern/settings";
import writeFileAtomic from "write-file-atomic";
import * as z from "zod";
import { type Choices, choicesIn, LASTING } from "./choices.ts";
import type { SavedPlace } from "./place.ts";

const fields = (names: readonly string[], type: z.ZodType) =>
  Object.fromEntries(names.map((name) => [name, type.optional()]));

const savedSchema = z.strictObject({
  version: formatVersion,
  project: text.optional(),
  run: z.strictObject({
    ...fields(LASTING.texts, text.min(1)),
    ...fields(LASTING.switches, z.boolean()),
    ...fields(LASTING.numbers, z.number().positive()),
    ...fields(LASTING.lists, z.array(text)),
  }),
});

function checkOutside({ project, file }: SavedPlace): void {
  if (!isWithin(project, realPath(file))) return;
  const fault = `saved settings would lie in the project itself, at ${quote(file)}, where a sandbox could change them`;
  throw new PosternError("invalid_config", `${fault}: cd into a project's own folder`);
}

export function readSaved(place: SavedPlace): Choices {
  if (!existsSync(place.file)) return {};
  checkOutside(place);
  try {
    const document = parseDocument(readFileSync(place.file));
    // A newer file's other fields would only confuse the message.
    validate(z.object({ version: formatVersion }), document, "invalid_config");
    return choicesIn(validate(savedSchema, document, "invalid_config", "setting").run);
  } catch (error) {
    const fault = `${error instanceof PosternError ? ":" : ""} ${messageOf(error)}`;
    const wayOut = "`postern config unset --all` starts afresh";
    throw new PosternError("invalid_config", `the saved file ${quote(place.file)}${fault} (${wayOut})`);
  }
}

/** With no choice left, the file goes. */
export function writeSaved(place: SavedPlace, choices: Choices): void {
  const run = choicesIn(choices);
  const isEmpty = Object.keys(run).length === 0;
  if (!isEmpty) checkOutside(place);
  try {
    if (isEmpty) rmSync(place.file, { force: true });
    else {
      mkdirSync(dirname(place.file), { recursive: true, mode: 0o700 });
      const document = validate(savedSchema, { version: 1, project: place.project, run }, "invalid_config");
      writeFileAtomic.sync(place.file, `${JSON.stringify(document, null, 2)}\n`, { mode: 0o600 });
    }
  } catch (error) {
    throw new PosternError("invalid_config", `nothing was saved in ${quote(place.file)}: ${messageOf(error)}`);
  }
}
