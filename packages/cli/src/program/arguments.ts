import { type Command, InvalidArgumentError, Option } from "commander";

export const repeated = (value: string, earlier: string[] = []): string[] => [...earlier, value];

export const wholeNumber =
  (most: number) =>
  (text: string): number => {
    if (/^\d+$/.test(text) && Number(text) <= most) return Number(text);
    throw new InvalidArgumentError(`Use a whole number from 0 to ${most}.`);
  };

export function seconds(text: string): number {
  if (/^\d*\.?\d+$/.test(text) && Number(text) > 0) return Number(text);
  throw new InvalidArgumentError("Use a number of seconds above 0, such as 30 or 0.5.");
}

export const mailboxOption = (): Option =>
  new Option("--mailbox <dir>", "the shared folder (default: $POSTERN_MAILBOX, or /run/memory)");

export const examples = (...lines: string[]): string => `\nExamples:\n${lines.map((line) => `  ${line}`).join("\n")}`;

/** Runs a command's work and exits with its code. Each command loads its own code, so none pays for another's. */
export const exitWith =
  <A extends unknown[]>(work: (...args: A) => Promise<number>) =>
  async (...args: A): Promise<void> => {
    process.exitCode = await work(...args);
  };

/** The flags that say how a command runs, in whatever sandbox. */
export const withProcessOptions = (command: Command): Command =>
  command
    .option("-i, --interactive", "pass on stdin even when it is a terminal")
    .addOption(new Option("-t, --tty", "run on a terminal, joined to this one").conflicts("plain"))
    .option("-n, --no-stdin", "leave stdin unread, as in a `while read` loop")
    .option("-e, --env <name=value>", "set a variable; a bare name copies this process's", repeated)
    .option("-w, --workdir <dir>", "the working directory inside (default: the work tree)")
    .option("--timeout <seconds>", "stop the command after this long, with exit 124", seconds)
    .option("--whoami <name>", "who asks, for the console and journal (default: $POSTERN_WHOAMI)")
    .option("--plain", "run on an 80x24 terminal and keep only the text")
    .option("--clipboard", "let the program set this terminal's clipboard")
    .passThroughOptions();

/** The flags that `launch` and `run` share. */
export const withLaunchOptions = (command: Command): Command =>
  withProcessOptions(command)
    .option("--home <name>", "the private home to use")
    .addOption(new Option("--temporary-home", "use an empty home that is gone afterwards").conflicts("home"))
    .option("--profile <name>", "one of the host's named profiles")
    .option("--branch <name>", "work in a private checkout of this branch, made from HEAD if it is new");

/** The flags that decide what a sandbox is, for every command that starts a watcher. */
export const withPolicyOptions = (command: Command): Command =>
  command
    .option("--config <file>", "settings and profiles (default: config.json in the user's postern config folder)")
    .option("--root <dir>", "the record root, which holds the homes")
    .option("--state <dir>", "the watcher's own folder: claims and journal")
    .option("--image <name>", "the sandbox's image (default: postern-harness)")
    .option("--work-path <path>", "where commands have the work tree, beside /work: such as /workspace, or host")
    .option("--hide <path>", "show a path in the work tree as empty; takes a glob, such as '.env*'", repeated)
    .option("--add-host <name>", "make a name, such as shop.test, mean the sandbox itself", repeated)
    .option("--limit <name=value>", "set a limit, such as memoryBytes=2GiB", repeated);
