/** Whether an agent is at work, or waits for its user. */
export type Activity = "working" | "waiting";

/** The longest pause that is still part of the work, as between a model's reply and the tool that it asks for. */
export const QUIET_MS = 2000;
/** Output that goes on by itself for longer than this is a spinner or a log, and no redraw or clock. */
const REDRAW_MS = 1000;
/** An agent may compute in silence before its first tool, while it loads what that needs. */
const LONGEST_PREPARATION_MS = 60_000;

/** What Postern sees of a command on a terminal. Times are by one clock, and -Infinity stands for never. */
export interface Signs {
  now: number;
  /** Whether it may want input: it has switched pastes on, left the cursor after a prompt, or called a model. */
  prompts: boolean;
  /** The first output, and the latest stretch of it with no pause of QUIET_MS. */
  output: { firstAt: number; beganAt: number; endedAt: number };
  /** The last key or change of size, which the command answers by drawing. */
  inputAt: number;
  /** The calls to models: how many are under way, and when the last began and ended. */
  calls: { underWay: number; beganAt: number; endedAt: number };
  /** When the newest of its living child processes started. */
  childAt: number;
  /** Whether it is using a processor at this moment. */
  computes: boolean;
  /** When it was last found to be waiting. */
  waitedAt: number;
}

/** It knows nothing of any one agent, so that it holds for all. */
export function activityOf({ now, prompts, output, inputAt, calls, childAt, computes, waitedAt }: Signs): Activity {
  const thinks = calls.underWay > 0 || now - calls.endedAt < QUIET_MS;
  // A tool's result goes to the model. So a process that has outlasted a later call is a server, which nobody awaits.
  const runsTool = Number.isFinite(calls.beganAt) && childAt > calls.beganAt;
  const workedAt = Math.max(output.firstAt, calls.endedAt);
  // An idle agent computes now and then too, so that only counts as the sequel of work.
  const prepares = computes && waitedAt < workedAt && now - workedAt < LONGEST_PREPARATION_MS;
  // Someone who types an answer makes output too, but only the command's own can start work. Any can prolong it.
  const prolongs = output.beganAt < workedAt + QUIET_MS;
  const goesOn = output.endedAt - Math.max(output.beganAt, inputAt) > REDRAW_MS;
  const draws = now - output.endedAt < QUIET_MS && (prolongs || goesOn);
  return !prompts || thinks || runsTool || prepares || draws ? "working" : "waiting";
}
