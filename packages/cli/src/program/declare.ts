import { MAX_DELAY_MS } from "@postern/protocol";
import { type CommandName, SECTIONS, type Setting } from "@postern/settings";
import { type Command, InvalidArgumentError, Option } from "commander";

/** A command, apart from the flags that the table of settings gives it. */
export interface Declaration {
  /** A command with none is Postern's own, and is hidden. */
  summary?: string;
  examples?: string[];
  /** Adds its arguments and its own flags. */
  declare?(command: Command): unknown;
  /** Takes commander's arguments, flags and command, and gives the exit code, or none for 0. It loads its code. */
  work: (...given: Parameters<Parameters<Command["action"]>[0]>) => Promise<number> | Promise<void>;
  subcommands?: Record<string, Declaration>;
}

export type Declarations = Record<string, Declaration>;

export const repeated = (value: string, earlier: string[] = []): string[] => [...earlier, value];

export const wholeNumber =
  (most: number) =>
  (text: string): number => {
    if (/^\d+$/.test(text) && Number(text) <= most) return Number(text);
    throw new InvalidArgumentError(`Use a whole number from 0 to ${most}.`);
  };

function integer(text: string): number {
  if (/^\d+$/.test(text)) return Number(text);
  throw new InvalidArgumentError("Use a whole number.");
}

function seconds(text: string): number {
  const most = Math.floor(MAX_DELAY_MS / 1000);
  if (/^\d*\.?\d+$/.test(text) && Number(text) > 0 && Number(text) <= most) return Number(text);
  throw new InvalidArgumentError(`Use a number of seconds above 0 and up to ${most}, such as 30 or 0.5.`);
}

function optionsOf({ kind, flag = "", help, default: usual, conflicts = [], opposite }: Setting): Option[] {
  const isShown = typeof usual === "number" || typeof usual === "string";
  const option = new Option(flag, isShown ? `${help} (default: ${usual})` : help).conflicts([...conflicts]);
  if (kind === "list" || kind === "map") option.argParser(repeated);
  if (kind === "integer") option.argParser(integer);
  if (kind === "seconds") option.argParser(seconds);
  return opposite ? [option, new Option(...opposite)] : [option];
}

/** The flags of `run` are many, so its help has them under headings, with the daily ones first. */
function addSettings(command: Command, name: string): void {
  const rows = Object.entries(SECTIONS).flatMap(([section, settings]) =>
    Object.values(settings)
      .filter(({ commands }) => commands?.includes(name as CommandName))
      .map((row) => ({ row, heading: row.daily ? "Daily" : section })),
  );
  if (name === "run") rows.sort((one, other) => Number(!one.row.daily) - Number(!other.row.daily));
  for (const { row, heading } of rows) {
    for (const option of optionsOf(row)) command.addOption(name === "run" ? option.helpGroup(`${heading}:`) : option);
  }
}

export const examplesText = (lines: string[]): string => `\nExamples:\n${lines.map((line) => `  ${line}`).join("\n")}`;

export function addCommand(parent: Command, name: string, declaration: Declaration): Command {
  const { summary, examples, declare, work, subcommands = {} } = declaration;
  const command = parent.command(name, { hidden: !summary }).description(summary ?? "");
  declare?.(command);
  // A subcommand takes the settings of its parent.
  addSettings(command, parent.parent ? parent.name() : name);
  if (examples) command.addHelpText("after", examplesText(examples));
  for (const [word, subcommand] of Object.entries(subcommands)) addCommand(command, word, subcommand);
  return command.action(async (...given) => {
    process.exitCode = (await work(...given)) ?? 0;
  });
}
