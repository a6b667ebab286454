import { allRuns } from "@postern/run";
import { BUILT_IN_AGENTS, RUNNERS, readSaved, savedPlace } from "@postern/settings";
import type { Command, Option } from "commander";

type Candidate = [word: string, description: string];

/** Where the words so far have led. */
interface Position {
  command: Command;
  /** How many of its arguments have been given. */
  given: number;
  /** The flag whose value comes next. */
  awaited?: Option | undefined;
}

/** Bash hands over `8080:3000` and `A=1` as three words each. */
const rejoined = (words: string[]): string[] =>
  words
    .join("\0")
    .replace(/\0([:=])(\0|$)/g, "$1")
    .split("\0");

/** Undefined once the words are those of the command to run. */
function follow(program: Command, words: string[]): Position | undefined {
  let at: Position = { command: program, given: 0 };
  for (const word of words) {
    const { command, given, awaited } = at;
    const next = given === 0 && command.commands.find((one) => one.name() === word);
    if (awaited) at = { command, given };
    else if (word === "--") return undefined;
    else if (word.startsWith("-")) {
      at.awaited = command.options.find(({ long, short, required }) => required && [long, short].includes(word));
    } else if (next) at = { command: next, given: 0 };
    else if (command.registeredArguments[given]?.name() === "command") return undefined;
    else if (word !== "help" || command !== program) at.given++;
  }
  return at;
}

const plain = (words: readonly string[]): Candidate[] => words.map((word) => [word, ""]);

const runNames = (): Candidate[] => allRuns().map(({ name, state }) => [name, state]);

function valuesOf(option: Option, command: Command): Candidate[] {
  if (option.long === "--agent") return plain(BUILT_IN_AGENTS);
  if (option.long === "--runner") return plain(RUNNERS);
  return option.long === "--name" && command.name() !== "run" ? runNames() : plain(option.argChoices ?? []);
}

function offered({ command, given, awaited }: Position, current: string): Candidate[] {
  const help = command.createHelp();
  if (awaited) return valuesOf(awaited, command);
  if (current.startsWith("-")) {
    return help.visibleOptions(command).map(({ long, flags, description }) => [long ?? flags, description]);
  }
  const last = command.registeredArguments.at(-1);
  const argument = command.registeredArguments[given] ?? (last?.variadic ? last : undefined);
  if (!argument) return given > 0 ? [] : help.visibleCommands(command).map((one) => [one.name(), one.description()]);
  if (argument.name() === "setting") return plain(Object.keys(readSaved(savedPlace())));
  return argument.name().startsWith("name") ? runNames() : plain(argument.argChoices ?? []);
}

/** What may stand as the last of `words`, which follow `postern`. Taken from the commands, so it is never stale. */
export function candidates(program: Command, words: string[]): Candidate[] {
  const typed = rejoined(words);
  const current = typed.pop() ?? "";
  const position = follow(program, typed);
  return position ? offered(position, current).filter(([word]) => word.startsWith(current)) : [];
}
