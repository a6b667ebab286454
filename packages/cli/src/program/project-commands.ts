import { MAX_NUMBER, shellLine } from "@postern/protocol";
import { type Command, Option } from "commander";
import { type Declarations, repeated, wholeNumber } from "./declare.ts";

/** A flag that Postern does not know, after `--agent`, is most likely the agent's own. */
function withDashesHint(text: string, command: Command): string {
  const [, flag] = /^error: unknown option '(.*)'/.exec(text) ?? [];
  const { agent } = command.opts();
  const line = shellLine(["postern", command.name(), ...(agent ? ["--agent", agent] : []), "--", flag ?? ""]);
  const isMisspelt = agent === undefined && text.includes("Did you mean");
  const hint = flag && !isMisspelt ? `An agent's own flags go after --, as in: ${line}\n` : "";
  return text.replace(/^error:/, "postern:") + hint;
}

/** What is to be started: a command, or an agent. */
export const withCommandArgument = (command: Command): Command =>
  command
    .argument("[command...]", "the program and its arguments, run with no shell; with --agent, the agent's arguments")
    .passThroughOptions()
    .configureOutput({ outputError: (text, write) => write(withDashesHint(text, command)) });

const withRunChoice = (command: Command): Command =>
  command
    .argument("[path...]", "only these files and folders")
    .option("--run <id>", "an earlier run, by its id, name or branch (default: the last)");

export const PROJECT_COMMANDS: Declarations = {
  run: {
    summary: "run a command or a coding agent in a sandbox, on the current folder",
    declare: withCommandArgument,
    examples: [
      "postern run -- npm test",
      "postern run --allow github.com -- git fetch",
      "postern run --agent claude",
      "postern run --save --allow @npm -p 3000 -- npm run dev",
      "postern run --name fix --agent claude",
      'postern run --agent codex --prompt "make the tests pass"',
    ],
    work: async (argv, flags) => (await import("../commands/run.ts")).run(argv, flags),
  },

  diff: {
    summary: "show what the last run changed, and what is held",
    declare: (command) =>
      withRunChoice(command)
        .option("--stat", "a line for each file, and the commits")
        .addOption(new Option("--list", "list the recorded runs").conflicts(["stat", "run"])),
    examples: ["postern diff --stat", "postern diff src | less", "postern diff --list"],
    work: async (paths, flags) => (await import("../commands/review.ts")).diff({ ...flags, paths }),
  },

  apply: {
    summary: "bring held changes home, or merge a branch's work",
    declare: (command) =>
      command
        .argument("[path...]", "only these files and folders; a conflict is applied only when it is named")
        .option("--run <id>", "only what this run left, by its id, name or branch; a branch's work is merged")
        .option("--drop", "give them up instead"),
    examples: [
      "postern apply",
      "postern apply .envrc",
      "postern apply --run login",
      "postern apply --drop node_modules",
    ],
    work: async (paths, flags) => (await import("../commands/review.ts")).apply({ ...flags, paths }),
  },

  undo: {
    summary: "take that run's changes back, commits included",
    declare: (command) => withRunChoice(command).option("--redo", "take an undo back"),
    examples: ["postern undo", "postern undo .env local.db", "postern undo --redo"],
    work: async (paths, flags) => (await import("../commands/review.ts")).undo({ ...flags, paths }),
  },

  log: {
    summary: "list the runs and sessions in the journal, or print one",
    declare: (command) =>
      command
        .argument("[session]", "a session, the start of its name, `last`, or the path of a transcript")
        .option("-f, --follow", "keep printing new entries")
        .option("--who <name>", "only what this launcher asked for", repeated)
        .option("--failed", "only what did not exit 0")
        .option("--json", "print JSON lines")
        .addOption(
          new Option("--cast <n>", "print the recording of interactive run N as asciicast v2")
            .argParser(wholeNumber(MAX_NUMBER))
            .conflicts(["follow", "who", "failed", "json"]),
        )
        .addOption(
          new Option("--summary", "print its time, tokens, hosts and changes").conflicts([
            "follow",
            "who",
            "failed",
            "cast",
          ]),
        ),
    examples: [
      "postern log",
      "postern log last --summary",
      "postern log last --who alice --failed",
      "postern log --follow",
      "postern log last --cast 7 > run.cast",
    ],
    work: async (session, flags) => (await import("../commands/log.ts")).log(session, flags),
  },

  config: {
    summary: "show this project's settings and where each comes from, or unset a saved one",
    declare: (command) => command.option("--all", "show every default too").option("--json", "print a JSON object"),
    examples: ["postern config", "postern config unset publish"],
    work: async (flags) => (await import("../commands/config.ts")).showConfig(flags),
    subcommands: {
      unset: {
        summary: "forget a setting that --save kept",
        declare: (command) =>
          command
            .argument("[setting]", "its name, as `postern config` shows it")
            .argument("[value...]", "only these entries of a list")
            .option("--all", "forget all that is saved for this project"),
        examples: ["postern config unset agent", "postern config unset allow example.com"],
        work: async (name, values, flags, { parent }) =>
          (await import("../commands/config.ts")).unset(name, values, { workspace: parent.opts().workspace, ...flags }),
      },
    },
  },
};
