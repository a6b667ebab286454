import { MAX_NUMBER } from "@postern/protocol";
import { Option } from "commander";
import { type Declarations, repeated, wholeNumber } from "./declare.ts";
import { withCommandArgument } from "./project-commands.ts";

export const LAUNCHER_COMMANDS: Declarations = {
  launch: {
    summary: "run a command in a fresh sandbox",
    declare: (command) =>
      withCommandArgument(command)
        .addOption(
          new Option("--in <id>", "run in a sandbox that is open; `postern ps` has its id").conflicts([
            "home",
            "temporaryHome",
            "profile",
            "branch",
          ]),
        )
        .option("--durable", "go on when the watcher is stopped or dies, and wait for the next one")
        .option("--done", "end the session with this command's exit code"),
    examples: [
      "postern launch -- npm test",
      "git diff | postern launch -- wc -l",
      "postern launch -t --home scratch -- bash",
      "postern launch -t --agent claude",
    ],
    work: async (argv, flags) => (await import("../commands/launch.ts")).launch(argv, flags),
  },

  ps: {
    summary: "list the requests that wait or run",
    declare: (command) =>
      command.option("-a, --all", "also the ended ones whose files remain").option("--json", "print a JSON array"),
    examples: ["postern ps", "postern ps --all --json"],
    work: async (flags) => (await import("../commands/mailbox.ts")).ps(flags),
  },

  cancel: {
    summary: "stop a request, and wait until it has",
    declare: (command) => command.argument("<n>", "the request's number", wholeNumber(MAX_NUMBER)),
    examples: ["postern cancel 3"],
    work: async (n, flags) => (await import("../commands/mailbox.ts")).cancel(n, flags),
  },

  ping: {
    summary: "check that a watcher is alive and ready",
    declare: (command) => command.option("--json", "print host.json"),
    examples: ["postern ping --mailbox /tmp/mailbox"],
    work: async (flags) => (await import("../commands/mailbox.ts")).ping(flags),
  },

  done: {
    summary: "end the session",
    declare: (command) => command.argument("[code]", "the watcher's exit code", wholeNumber(255), 0),
    examples: ["postern done", 'postern done "$?"'],
    work: async (code, flags) => (await import("../commands/mailbox.ts")).done(code, flags),
  },

  egress: {
    summary: "serve the allowlist proxy and the key routes on a unix socket",
    declare: (command) =>
      command
        .argument("[command...]", "run this once the proxy listens, and exit with its code")
        .requiredOption("--socket <path>", "egress.sock in the folder that the watcher's --egress names")
        .addOption(new Option("--control <path>", "a socket for postern allow and postern net").env("POSTERN_CONTROL"))
        .option("--log <file>", "append the decisions here")
        .addOption(
          new Option(
            "--log-format <format>",
            "what to print: every decision as JSON (default), or refusals as text",
          ).choices(["json", "text"]),
        )
        .option("--agent <name>", "refuse to start without this agent's key")
        .option("--until-stdin-closes", "exit when stdin ends")
        .option("--done", "wait for the watcher, and end its session with this exit code, even after a bad setting")
        .passThroughOptions(),
    examples: ["postern egress --socket /run/egress/egress.sock --allow github.com"],
    work: async (argv, flags) => (await import("../commands/egress.ts")).egress(argv, flags),
  },

  mcp: {
    summary: "serve a sandbox's commands, files and terminals as MCP tools over stdio",
    declare: (command) =>
      command.option(
        "--file-root <dir>",
        "let the file tools reach this folder in the sandbox too, or with / all",
        repeated,
      ),
    examples: ["claude mcp add postern -- postern mcp --mailbox /tmp/mailbox"],
    work: async (flags, { parent }) => (await import("../commands/mcp.ts")).mcp(flags, parent.version()),
  },

  socket: {
    summary: "run the commands of rexec's clients in sandboxes",
    declare: (command) => command.argument("<path>", "the unix socket to listen on"),
    examples: ['postern socket --mailbox /tmp/mailbox "/tmp/.rexec-$(id -u)"'],
    work: async (path, flags) => (await import("../commands/socket.ts")).socket(path, flags),
  },
};
