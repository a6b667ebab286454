import { readFileSync } from "node:fs";
import { join } from "node:path";
import { postern } from "../rig/programs.js";

/** Colours of runs pass unless this is set, and the developer's own setting must not decide that. */
export const WITH_COLOUR = { NO_COLOR: "" };

export const transcriptOf = (site, session = site.host().session) => join(site.state, "journal", `${session}.jsonl`);

export const jsonLines = (text) =>
  text
    .split("\n")
    .filter(Boolean)
    .map((line) => JSON.parse(line));

export const entriesOf = (site, session) => jsonLines(readFileSync(transcriptOf(site, session), "utf8"));

export const log = (site, args = [], options = {}) => postern(["log", "--state", site.state, ...args], options);

export const sh = (script, more = {}) => ({ argv: ["sh", "-c", script], ...more });

/** Shell that waits until the work tree has this file. */
export const awaitFile = (name) => `until test -e ${name}; do sleep 0.02; done`;

/** Each launcher's lines, as a person would attribute them: to the last banner or `continues` line above. */
export function linesByLauncher(text) {
  const lines = {};
  let who;
  for (const line of text.split("\n")) {
    const opened = /^(?:\[\S+Z\]|--- #\d+ continues:) ([^:]+):/.exec(line);
    if (opened) who = opened[1];
    else if (line.startsWith("--- ")) who = "nobody";
    else if (line !== "" && !line.startsWith("postern: ")) {
      lines[who] ??= [];
      lines[who].push(line);
    }
  }
  return lines;
}
