import type { Kinds, Setting } from "../table/setting.ts";
import { flagKey, ROWS, type SettingName, type Table } from "../table.ts";

type SavedName = { [Name in SettingName]: Table[Name] extends { saved: string } ? Name : never }[SettingName];
type CamelCase<Text> = Text extends `${infer Head}-${infer Rest}` ? `${Head}${Capitalize<CamelCase<Rest>>}` : Text;
type KeyOf<Name extends SettingName> = Table[Name] extends { flag: `${string}--${infer Long} ${string}` }
  ? CamelCase<Long>
  : Name;

/** Flags that can be saved, as commander gives them. `command` is what follows `--`. */
export type Choices = {
  [Name in SavedName as KeyOf<Name>]?: Table[Name]["kind"] extends "map" ? string[] : Kinds[Table[Name]["kind"]];
};
export type ChoiceName = keyof Choices;

/** The rows that can be saved, by their names in the saved file. */
export const SAVABLE = new Map(
  ROWS.filter(([, { saved }]) => saved).map(([name, row]) => [flagKey(name, row) as ChoiceName, { name, row }]),
);

export const flagName = (name: string): string => name.replace(/[A-Z]/g, "-$&").toLowerCase();

export const nameOf = (assignment: string): string => assignment.replace(/=.*/s, "");

/** What makes two entries of a list rivals: the variable's name, or the port inside. */
export const identityOf = (name: ChoiceName, entry: string): string =>
  SAVABLE.get(name)?.row.identity?.exec(entry)?.[0] ?? entry;

/** The choices among `flags`, in a fixed order, with none that is undefined or an empty list. */
export function choicesIn(flags: { [Name in ChoiceName]?: unknown }): Choices {
  const isSet = (value: unknown) => (Array.isArray(value) ? value.length > 0 : value !== undefined);
  return Object.fromEntries([...SAVABLE.keys()].filter((key) => isSet(flags[key])).map((key) => [key, flags[key]]));
}

/** The choices, and the entries of lists, that pass `test`. */
export function keepChoices(choices: Choices, test: (name: SettingName, row: Setting, entry: string) => boolean) {
  const kept = [...SAVABLE].map(([key, { name, row }]) => {
    const value = choices[key];
    if (Array.isArray(value)) return [key, value.filter((entry) => test(name, row, entry))];
    return [key, test(name, row, String(value)) ? value : undefined];
  });
  return choicesIn(Object.fromEntries(kept));
}

/** The saved choices that `typed` leaves standing. */
export function standing(saved: Choices, typed: Choices): Choices {
  const left: Record<string, unknown> = { ...saved };
  const drop = (...names: ChoiceName[]) => {
    for (const name of names) delete left[name];
  };
  // A word with a dash in front is no program, so it is for the saved agent.
  const isProgram = typed.command !== undefined && !typed.command[0]?.startsWith("-");
  const agent = typed.agent ?? (isProgram ? undefined : saved.agent);
  if (agent !== saved.agent) drop("agent", "provider");
  // An image that was chosen for something else would not hold this agent.
  if (agent !== saved.agent && agent !== undefined) drop("image");
  if (agent !== saved.agent || typed.command) drop("command", "workdir", "timeout");
  if (typed.home !== undefined || typed.temporaryHome) drop("home", "temporaryHome");
  for (const [name, value] of Object.entries(typed) as [ChoiceName, unknown][]) {
    const rivals = Array.isArray(value) && value.map((entry) => identityOf(name, entry));
    const entries = left[name] as string[] | undefined;
    left[name] = rivals ? entries?.filter((entry) => !rivals.includes(identityOf(name, entry))) : undefined;
  }
  return choicesIn(left);
}

/** `typed` laid over `saved`: a value replaces, and a list adds. */
export function layOver(saved: Choices, typed: Choices): Choices {
  const left = standing(saved, typed);
  const lists = (Object.entries(typed) as [ChoiceName, unknown][])
    .filter(([, value]) => Array.isArray(value))
    .map(([name, value]) => [name, [left[name] ?? [], value].flat()]);
  return choicesIn({ ...left, ...typed, ...Object.fromEntries(lists) });
}

/** All of a service that follows its image. */
const DETAILS = /^([^=]*=\{"image":"[^"]*"),.*/s;

/** The words that a user would type for these choices, to be shown. */
export function asArguments({ command, ...choices }: Choices): string[] {
  const flags = Object.entries(choices).flatMap(([name, value]) =>
    typeof value === "boolean"
      ? `--${value ? "" : "no-"}${flagName(name)}`
      : [value].flat().flatMap((entry) => [`--${flagName(name)}`, String(entry).replace(DETAILS, "$1,…}")]),
  );
  return command ? [...flags, "--", ...command] : flags;
}
