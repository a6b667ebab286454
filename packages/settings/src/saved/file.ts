import { existsSync, readFileSync, rmSync } from "node:fs";
import { join, relative } from "node:path";
import { messageOf, PosternError, parseConfig, quote, text, userPath, validate } from "@postern/protocol";
import { isWithin, realPath, userFolder, writeWhole } from "@postern/system";
import * as z from "zod";
import { hiddenFromSubfolder, literalEntry } from "../hide.ts";
import { folderLabel, projectFolder } from "../places.ts";
import { formatVersion, typeOfKind } from "../schema.ts";
import { type Choices, choicesIn, SAVABLE } from "./choices.ts";

/** Where a work tree's saved settings are. */
export interface SavedPlace {
  project: string;
  /** The work tree's path from the project's top; empty if it is the top. */
  subfolder: string;
  file: string;
}

const savedFolder = (env: NodeJS.ProcessEnv): string => join(userFolder("CONFIG", env), "projects");

export function savedPlace(workspace = ".", env = process.env): SavedPlace {
  const tree = realPath(userPath(workspace));
  const project = projectFolder(tree);
  return { project, subfolder: relative(project, tree), file: join(savedFolder(env), `${folderLabel(project)}.json`) };
}

/** What to hide in a work tree such as ~/.config, whose sandbox could otherwise write every project's settings. */
export function savedFolderIn(workspace: string, env: NodeJS.ProcessEnv): string[] {
  const [tree, folder] = [realPath(workspace), realPath(savedFolder(env))];
  return isWithin(tree, folder) ? [literalEntry(relative(tree, folder))] : [];
}

/** Saved `hide` entries, which start at the project's top, as they are in the place's work tree. */
export const inWorkTree = (hide: string[] | undefined, { subfolder }: SavedPlace): string[] =>
  hiddenFromSubfolder(hide ?? [], subfolder);

/** Made on first need, since most runs have no saved file. */
const savedSchema = () =>
  z.strictObject({
    version: formatVersion,
    project: text.optional(),
    run: z.strictObject(
      Object.fromEntries([...SAVABLE].map(([key, { row }]) => [key, typeOfKind(row.kind).optional()])),
    ),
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
    const document = parseConfig(readFileSync(place.file));
    // A newer file's other fields would only confuse the message.
    validate(z.object({ version: formatVersion }), document, "invalid_config");
    return choicesIn(validate(savedSchema(), document, "invalid_config", "setting").run);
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
      const document = validate(savedSchema(), { version: 1, project: place.project, run }, "invalid_config");
      writeWhole(place.file, `${JSON.stringify(document, null, 2)}\n`);
    }
  } catch (error) {
    throw new PosternError("invalid_config", `nothing was saved in ${quote(place.file)}: ${messageOf(error)}`);
  }
}
