import { MAX_NUMBER } from "@postern/protocol";
import { type Command, Option } from "commander";
import { type Declarations, wholeNumber } from "./declare.ts";

const nameOrNumber = (text: string): string | number => (/^[a-zA-Z]/.test(text) ? text : wholeNumber(MAX_NUMBER)(text));
const count = wholeNumber(Number.MAX_SAFE_INTEGER);

const withProxyChoice = (command: Command): Command =>
  command
    .option("--name <name>", "only this run (default: every run on this work tree)")
    .addOption(new Option("--control <path>", "the control socket of a postern egress").env("POSTERN_CONTROL"));

export const SANDBOX_COMMANDS: Declarations = {
  ls: {
    summary: "list your runs, from any folder, and show which need you",
    declare: (command) =>
      command
        .option("--watch", "keep the list live, and ring when a run starts to wait")
        .option("--json", "print a JSON array"),
    examples: ["postern ls", "postern ls --watch", "postern ls --json"],
    work: async (flags) => (await import("../commands/ls.ts")).ls(flags),
  },

  wait: {
    summary: "wait until runs need you or have ended; the exit code is that of the first that failed",
    declare: (command) => command.argument("<name...>", "the runs, as `postern ls` shows them"),
    examples: ["postern wait fix && postern attach fix", "postern wait login login-2"],
    work: async (names) => (await import("../commands/ls.ts")).wait(names),
  },

  attach: {
    summary: "rejoin a run: its screen or its output so far, then its exit code",
    declare: (command) =>
      command
        .argument("<name-or-n>", "a run's name, or the number of a request in the mailbox", nameOrNumber)
        .addHelpText("after", "\nCtrl-C leaves the run going; on a terminal run, Ctrl-] does."),
    examples: ["postern attach fix", 'n=$(postern launch --detach -- make all) && postern attach "$n"'],
    work: async (run, flags) =>
      typeof run === "number"
        ? (await import("../attachment.ts")).attachNumbered(run, flags)
        : (await import("../commands/attach-named.ts")).attachNamed(run, flags),
  },

  exec: {
    summary: "run another command in a run's sandbox",
    declare: (command) =>
      command
        .usage("[options] <name> -- <command...>")
        .argument("<name>", "the run, as `postern ls` shows it")
        .argument("[command...]", "the program and its arguments, run with no shell")
        .passThroughOptions(),
    examples: ["postern exec fix -- bash", "postern exec -w src fix -- git status"],
    work: async (name, argv, flags) => (await import("../commands/exec.ts")).exec(name, argv, flags),
  },

  stop: {
    summary: "end a run, and remove its sandbox and its output",
    declare: (command) =>
      command
        .argument("<name...>", "the runs, as `postern ls` shows them")
        .option("-t, --time <seconds>", "how long the command has between TERM and KILL", wholeNumber(86_400), 10),
    examples: ["postern stop fix", "postern stop --time 60 db web"],
    work: async (names, flags) => (await import("../commands/runs.ts")).stop(names, flags),
  },

  allow: {
    summary: "let running sandboxes reach a host, at once",
    declare: (command) =>
      withProxyChoice(command)
        .argument(
          "<rule...>",
          "such as example.com, *.example.com, db.example.com:5432, 'GET example.com/v1/*' or @npm",
        )
        .addOption(new Option("--all", "change every run on this work tree").conflicts(["name", "control"]))
        .option("--remove", "take the rule back, and close its connections")
        .addOption(new Option("--save", "do the same for this project's later runs").conflicts("control")),
    examples: ["postern allow --save example.org", "postern allow --remove --name fix @github"],
    work: async (rules, flags) => (await import("../commands/allow.ts")).allow(rules, flags),
  },

  net: {
    summary: "show what running sandboxes have reached, and what was refused",
    declare: (command) =>
      withProxyChoice(command)
        .option("-f, --follow", "keep printing each decision")
        .option("--ask", "follow, and hold each new host's connection until you answer")
        .option("--json", "print JSON lines"),
    examples: ["postern net", "postern net --ask", "postern net --follow --json"],
    work: async (flags) => (await import("../commands/net.ts")).net(flags),
  },

  port: {
    summary: "publish a running sandbox's port here, forward a service into it, or list both",
    declare: (command) =>
      command
        .argument("<name>", "the run's name")
        .argument("[[host_port:]port]", "a host port of 0 takes any free one")
        .option("--forward <[port:host:]host_port>", "make a service that you can reach a localhost port inside")
        .option("--remove", "take the port back, and close its connections"),
    examples: [
      "postern port web 3000",
      "postern port web 8080:3000",
      "postern port web --forward 5432",
      "postern port web",
    ],
    work: async (name, port, flags) => (await import("../commands/runs.ts")).port(name, port, flags),
  },

  cp: {
    summary: "copy a file or a folder into a running sandbox, or out of one",
    declare: (command) =>
      command
        .argument("<source>", "a local path, or NAME:PATH in the run of that name")
        .argument("<destination>", "the other of those two")
        .option("--mailbox <dir>", "take NAME as a sandbox's id, or a request's number, on this mailbox")
        .option("--max-bytes <n>", "the most to copy out (default: 1 GiB)", count)
        .option("--max-entries <n>", "the most files, folders and links to copy out (default: 500000)", count),
    examples: [
      "postern cp dev:/tmp/report.html .",
      "postern cp ~/fixtures dev:/tmp",
      "postern cp dev:/tmp/out/. results",
    ],
    work: async (from, to, flags) => (await import("../commands/runs.ts")).cp(from, to, flags),
  },

  keep: {
    declare: (command) => command.argument("<folder>"),
    work: async (folder) => (await import("../commands/run-named.ts")).keep(folder),
  },
};
