import { Launcher } from "@postern/client";
import { PosternError } from "@postern/protocol";
import { findRun, inSandboxOf } from "@postern/run";
import { type LaunchFlags, launchRequest } from "../launch-request.ts";
import { say } from "../say.ts";
import { wantsTerminal } from "../terminal/job-control.ts";
import { followInForeground } from "./launch.ts";

export async function exec(name: string, words: string[], flags: LaunchFlags): Promise<number> {
  const argv = words[0] === "--" ? words.slice(1) : words;
  if (argv.length === 0 || (words[0]?.match(/^-./) && argv === words)) {
    throw new PosternError("invalid_request", "give the flags, the name and then a command: postern exec fix -- bash");
  }
  const own = launchRequest(argv, { ...flags, variables: flags.env ?? [], tty: wantsTerminal(flags) });
  const run = await findRun(name, say);
  const request = inSandboxOf(run, own);
  const launcher = await Launcher.open(run.mailbox);
  launcher.onWait = say;
  return followInForeground(await launcher.submit(request), request, flags);
}
