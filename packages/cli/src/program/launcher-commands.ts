import { MAX_NUMBER } from "@postern/protocol";
import { type Command, Option } from "commander";
import { examples, exitWith, mailboxOption, repeated, wholeNumber, withLaunchOptions } from "./arguments.ts";
import { withAgentOptions } from "./run-command.ts";

const nameOrNumber = (text: string): string | number => (/^[a-zA-Z]/.test(text) ? text : wholeNumber(MAX_NUMBER)(text));

export function addLauncherCommands(program: Command): void {
  const command = (name: string, summary: string) =>
    program.command(name).description(summary).addOption(mailboxOption());

  withAgentOptions(withLaunchOptions(command("launch", "run a command in a fresh sandbox")))
    .option("-d, --detach", "print the request's number once it has started, and leave it running")
    .addOption(
      new Option("--in <id>", "run in a sandbox that is open; `postern ps` has its id").conflicts([
        "home",
        "temporaryHome",
        "profile",
        "branch",
      ]),
    )
    .option("--durable", "go on when the watcher is stopped or dies, and wait for the next one")
    .option("--done", "end the session with this command's exit code")
    .addHelpText(
      "after",
      examples(
        "postern launch -- npm test",
        "git diff | postern launch -- wc -l",
        "postern launch -t --home scratch -- bash",
        "postern launch -t --agent claude",
      ),
    )
    .action(exitWith(async (argv, flags) => (await import("../commands/launch.ts")).launch(argv, flags)));

  command("attach", "rejoin a run: its screen or its output so far, then its exit code")
    .argument("<name-or-n>", "a run's name, or the number of a request in the mailbox", nameOrNumber)
    .option("-n, --no-stdin", "only watch")
    .option("--clipboard", "let the program set this terminal's clipboard")
    .addHelpText("after", "\nCtrl-C leaves the run going; on a terminal run, Ctrl-] does.")
    .addHelpText(
      "after",
      examples("postern attach fix", 'n=$(postern launch --detach -- make all) && postern attach "$n"'),
    )
    .action(
      exitWith(async (run, flags) =>
        typeof run === "number"
          ? (await import("../commands/attach.ts")).attach(run, flags)
          : (await import("../commands/attach-named.ts")).attachNamed(run, flags),
      ),
    );

  command("ps", "list the requests that wait or run")
    .option("-a, --all", "also the ended ones whose files remain")
    .option("--json", "print a JSON array")
    .addHelpText("after", examples("postern ps", "postern ps --all --json"))
    .action(exitWith(async (flags) => (await import("../commands/ps.ts")).ps(flags)));

  command("cancel", "stop a request, and wait until it has")
    .argument("<n>", "the request's number", wholeNumber(MAX_NUMBER))
    .addHelpText("after", examples("postern cancel 3"))
    .action(exitWith(async (n, flags) => (await import("../commands/cancel.ts")).cancel(n, flags)));

  command("ping", "check that a watcher is alive and ready")
    .option("--json", "print host.json")
    .addHelpText("after", examples("postern ping --mailbox /tmp/mailbox"))
    .action(exitWith(async (flags) => (await import("../commands/ping.ts")).ping(flags)));

  command("done", "end the session")
    .argument("[code]", "the watcher's exit code", wholeNumber(255), 0)
    .addHelpText("after", examples("postern done", 'postern done "$?"'))
    .action(exitWith(async (code, flags) => (await import("../commands/done.ts")).done(code, flags)));

  program
    .command("egress")
    .description("serve the allowlist proxy and the key routes on a unix socket")
    .argument("[command...]", "run this once the proxy listens, and exit with its code")
    .requiredOption("--socket <path>", "egress.sock in the folder that the watcher's --egress names")
    .option("--allow <host[:port]>", "allow a host, such as example.com or *.example.com", repeated, [])
    .option("--route <name=url>", "point a key route at another upstream", repeated, [])
    .option("--config <file>", "a config file, of which the proxy key is read")
    .option("--budget <tokens>", "refuse calls to models after this many tokens, such as 2M")
    .addOption(new Option("--control <path>", "a socket for postern allow and postern net").env("POSTERN_CONTROL"))
    .option("--log <file>", "append the decisions here")
    .addOption(
      new Option(
        "--log-format <format>",
        "what to print: every decision as JSON (default), or refusals as text",
      ).choices(["json", "text"]),
    )
    .option("--upstream-proxy <url>", "chain through this proxy (default: $HTTPS_PROXY)")
    .option("--ca <file>", "also trust the authorities in this PEM file", repeated, [])
    .option("--agent <name>", "refuse to start without this agent's key")
    .option("--until-stdin-closes", "exit when stdin ends")
    .option("--done", "wait for the watcher, and end its session with this exit code, even after a bad setting")
    .addOption(mailboxOption())
    .addOption(new Option("--handover").hideHelp())
    .passThroughOptions()
    .addHelpText("after", examples("postern egress --socket /run/egress/egress.sock --allow github.com"))
    .action(exitWith(async (argv, flags) => (await import("../commands/egress.ts")).egress(argv, flags)));
}
