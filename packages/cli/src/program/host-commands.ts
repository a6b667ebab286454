import { Argument, InvalidArgumentError, Option } from "commander";
import { type Declarations, repeated, wholeNumber } from "./declare.ts";
import { withCommandArgument } from "./project-commands.ts";

function days(text: string): number {
  if (/^\d*\.?\d+$/.test(text)) return Number(text);
  throw new InvalidArgumentError("Use a number of days, such as 7, or 0 for all that is not in use.");
}

export const SET_UP_COMMANDS: Declarations = {
  doctor: {
    summary: "start a real sandbox and show what holds",
    declare: (command) => command.option("--json", "print the checks as a JSON array"),
    examples: ["postern doctor", "postern doctor --config postern.json --profile review"],
    work: async (flags) => (await import("../commands/doctor.ts")).doctor(flags),
  },

  image: {
    summary: "make the default sandbox image, an agent's or this project's, and print its name",
    declare: (command) =>
      command
        .option("--agent <name>", "the image of this coding agent")
        .option("--from <image>", "build this project's image on that one")
        .option("--apt <packages...>", "build this project's image with these Debian packages")
        .addOption(
          new Option("--devcontainer [file]", "build this project's image from its devcontainer.json").conflicts(
            "from",
          ),
        )
        .option("--tag <name>", "call this project's image so")
        .addOption(
          new Option("--stack", "the image of a Compose stack's services, from the installed files").conflicts([
            "agent",
            "from",
            "apt",
            "devcontainer",
            "tag",
          ]),
        )
        .option("--rebuild", "make it again even if it exists")
        .option("--offline", "make it again from this machine's own programs, without pulling")
        .option("--json", "print its name and id as JSON"),
    examples: [
      "postern image",
      "postern image --rebuild",
      "postern image --agent claude --from python:3.13 --apt jq ripgrep",
      "postern image --devcontainer",
    ],
    work: async (flags) => (await import("../commands/image.ts")).image(flags),
  },

  completion: {
    summary: "print the script that completes postern's commands in your shell",
    declare: (command) => command.addArgument(new Argument("<shell>").choices(["bash", "zsh", "fish"])),
    examples: [
      'eval "$(postern completion bash)"   # in ~/.bashrc',
      'eval "$(postern completion zsh)"    # in ~/.zshrc, after compinit',
      "postern completion fish | source    # in ~/.config/fish/config.fish",
    ],
    work: async (shell) => (await import("../commands/completion.ts")).completion(shell),
  },

  // What those scripts call at each Tab.
  __complete: {
    declare: (command) => command.argument("[word...]"),
    work: async (words, _, { parent }) => (await import("../commands/completion.ts")).complete(parent, words),
  },

  prune: {
    summary: "remove old homes, checkouts, snapshots, output and images",
    declare: (command) =>
      command
        .argument("[name...]", "drop only the checkouts of these runs or branches, with their conversations")
        .addOption(new Option("--dry-run", "only list them, with their sizes").conflicts("yes"))
        .option("--older-than <days>", "take what has not been used for this long", days, 14)
        .option("-y, --yes", "also remove what may hold your work, without asking"),
    examples: ["postern prune --dry-run", "postern prune --older-than 0", "postern prune login-2"],
    work: async (names, flags) => (await import("../commands/prune.ts")).prune({ ...flags, names }),
  },
};

export const SERVING_COMMANDS: Declarations = {
  watch: {
    summary: "serve a mailbox: run each request in a sandbox",
    declare: (command) =>
      command
        .option("--drain <seconds>", "on SIGTERM, give running requests this long to finish", wholeNumber(86_400))
        .option("--quiet", "print only a line for each run's start and end, and no output")
        .option("--json", "print events as JSON lines"),
    examples: [
      "postern watch --mailbox /tmp/mailbox --workspace .",
      "postern watch --mailbox /tmp/mailbox --workspace . --image python:3 --hide .env --keep",
    ],
    work: async (flags) => (await import("../commands/watch.ts")).watch(flags),
  },

  compose: {
    summary: "write a Compose stack for the current folder, and print the line that starts it",
    declare: (command) =>
      withCommandArgument(command)
        .option("--out <dir>", "where to write it, outside the work tree (default: a folder of Postern's own)")
        .addOption(
          new Option(
            "--service [name=image]",
            "give each sandbox a container, such as db=postgres:17; with no value, write the long-running form, for a container of your own to send requests to",
          )
            .preset("")
            .argParser(repeated),
        )
        .option("--app <image>", "with a bare --service, that container's image; the command is then its own"),
    examples: [
      "postern compose --hide .env -- npm test",
      "postern compose --agent claude --allow github.com",
      "postern compose --service --app my-application --out ~/stacks/project",
    ],
    work: async (argv, flags) => (await import("../commands/compose.ts")).compose(argv, flags),
  },
};
