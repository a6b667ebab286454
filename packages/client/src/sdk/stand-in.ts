import { sendCommand } from "./commands.ts";
import { errorFor } from "./errors.ts";
import type { Scope } from "./scope.ts";
import type { CommandEvent } from "./types/commands.ts";

/** More than the journal keeps, and less than the kernel allows in one argument. */
const SHOWN_CHARACTERS = 32 * 1024;
/** An empty escape sequence, which the console and the journal leave out. */
const GREETING = "printf '\\033_\\033\\\\'\n";

/** The request that stands for one shell command, so that the host can refuse it and journals it like any other. */
export interface StandIn {
  n: number;
  /** Ends it with the command's status, or as aborted without one. Never rejects. */
  end(exitCode?: number): Promise<void>;
}

/** Rejects when the host refuses. `onCancel` is called if the request is cancelled later. */
export async function startStandIn(scope: Scope, command: string, onCancel: () => void): Promise<StandIn> {
  let greeted = () => {};
  const greeting = new Promise<void>((resolve) => {
    greeted = resolve;
  });
  const onEvent = ({ type }: CommandEvent) => type === "stdout" && greeted();
  // The text is only `$0`, and is gone once the second `sh` greets, so the command's own `pgrep -f` cannot find it.
  const argv = ["sh", "-c", "exec sh", command.slice(0, SHOWN_CHARACTERS)];
  const { call, result } = await sendCommand(scope, argv, { onEvent, maxOutputBytes: 0 }, { stdin: true });
  const tell = (line: string) => call.write(Buffer.from(line)).catch(() => call.stop());
  void tell(GREETING);
  const early = await Promise.race([greeting, result]);
  if (early?.stoppedBy === "aborted") throw errorFor("aborted", `request ${call.n} was cancelled`);
  let ending = false;
  result.then(({ stoppedBy }) => stoppedBy === "aborted" && !ending && onCancel()).catch(() => {});
  return {
    n: call.n,
    async end(exitCode) {
      ending = true;
      if (exitCode === undefined) call.stop();
      else await tell(`exit ${exitCode}\n`);
      await call.settled();
    },
  };
}
