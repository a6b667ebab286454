import { debugFailure } from "@postern/protocol";
import { Command } from "commander";
import { addCommand, examplesText } from "./declare.ts";
import { SERVING_COMMANDS, SET_UP_COMMANDS } from "./host-commands.ts";
import { LAUNCHER_COMMANDS } from "./launcher-commands.ts";
import { PROJECT_COMMANDS } from "./project-commands.ts";
import { SANDBOX_COMMANDS } from "./sandbox-commands.ts";

const SET_UP = "Set up and tidy:";

/** The commands by the job that they do, the most used first. */
const JOBS = {
  "Work on a project:": PROJECT_COMMANDS,
  "Reach a running sandbox:": SANDBOX_COMMANDS,
  [SET_UP]: SET_UP_COMMANDS,
  "Serve other programs, on the host:": SERVING_COMMANDS,
  "Ask for sandboxes, wherever the mailbox is:": LAUNCHER_COMMANDS,
};

const EXAMPLES = [
  "postern doctor",
  "postern run -- npm test",
  "postern run --save --agent claude --allow @npm",
  "postern help run",
];

/** Declaring every command takes a twentieth of a launch, so if `word` is one of those in the help, it is the only one. */
export function createProgram(version: string, word?: string): Command {
  const program = new Command("postern")
    .description("Run commands and coding agents in sandboxes, with no Docker socket on the asking side.")
    .version(version)
    .enablePositionalOptions()
    .exitOverride()
    .configureOutput({
      // A reader that has left, as `head` does, is no error.
      writeOut: (text) => process.stdout.once("error", debugFailure("printing the help")).write(text),
      outputError: (text, write) => write(text.replace(/^error:/, "postern:")),
    })
    .configureHelp({ subcommandTerm: (command) => command.name() })
    .showHelpAfterError("Add --help to see the flags.")
    .addHelpText("after", examplesText(EXAMPLES));
  const all = Object.entries(JOBS).flatMap(([job, commands]) =>
    Object.entries(commands).map(([name, declaration]) => ({ job, name, declaration })),
  );
  const named = all.filter(({ name, declaration }) => name === word && declaration.summary);
  for (const { job, name, declaration } of named.length > 0 ? named : all)
    addCommand(program, name, declaration).helpGroup(job);
  return program.commandsGroup(SET_UP).helpCommand(true);
}
