import { debuglog } from "node:util";
import { EXIT_POSTERN, messageOf, PosternError } from "@postern/protocol";
import { CommanderError } from "commander";
import { createProgram } from "./program/program.ts";
import { say } from "./say.ts";

/** Set by the build. */
declare const VERSION: string;

function wording(error: unknown): string {
  const { syscall } = Object(error) as NodeJS.ErrnoException;
  if (syscall === "uv_cwd") return "the current folder has been deleted: cd into one that exists";
  // A descriptor's number means nothing to the user, and by now it may be another folder's.
  const message = messageOf(error).replace(/\/proc\/(self|\d+)\/fd\/\d+/g, "…");
  if (error instanceof PosternError || syscall) return message;
  return `unexpected error: ${message} (NODE_DEBUG=postern shows where)`;
}

/** Says what went wrong in a line, and gives the exit code. */
function report(error: unknown): number {
  if (error instanceof CommanderError) return error.exitCode === 0 ? 0 : EXIT_POSTERN;
  debuglog("postern")("%O", error);
  say(wording(error));
  return EXIT_POSTERN;
}

const fail = (error: unknown) => process.exit(report(error));
process.on("uncaughtException", fail).on("unhandledRejection", fail);

// Work that can never finish would otherwise look like a success.
process.exitCode = EXIT_POSTERN;
// An unread stdin would keep the process alive.
createProgram(VERSION, process.argv[2])
  .parseAsync()
  .then(() => process.exit(), fail);
