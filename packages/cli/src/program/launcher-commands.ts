import { MAX_NUMBER } from "@postern/protocol/names";
import type { Command } from "commander";
import { examples, exitWith, mailboxOption, wholeNumber, withLaunchOptions } from "./arguments.ts";

export function addLauncherCommands(program: Command): void {
  const command = (name: string, summary: string) =>
    program.command(name).description(summary).addOption(mailboxOption());

  withLaunchOptions(command("launch", "run a command in a fresh sandbox"))
    .argument("<command...>", "the program and its arguments, run with no shell")
    .option("-d, --detach", "print the request's number once it has started, and leave it running")
    .option("--done", "end the session with this command's exit code")
    .addHelpText(
      "after",
      examples(
        "postern launch -- npm test",
        "git diff | postern launch -- wc -l",
        "postern launch -t --home scratch -- bash",
      ),
    )
    .action(exitWith(async (argv, flags) => (await import("../commands/launch.ts")).launch(argv, flags)));

  command("attach", "rejoin a run: its output from the start, then its exit code")
    .argument("<n>", "the request's number", wholeNumber(MAX_NUMBER))
    .option("-n, --no-stdin", "only watch")
    .addHelpText("after", "\nCtrl-C leaves the run going; on a terminal run, Ctrl-] does.")
    .addHelpText("after", examples('n=$(postern launch --detach -- make all) && postern attach "$n"'))
    .action(exitWith(async (n, flags) => (await import("../commands/attach.ts")).attach(n, flags)));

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
}
