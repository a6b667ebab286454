import { DEFAULT_LIMITS } from "@postern/settings";
import type { Folder } from "@postern/system";
import { MASK } from "../journal/secrets.ts";
import { type Summary, secretsOf, summarise, withSecrets } from "../journal/summary.ts";
import { readRequest } from "../requests/read-request.ts";

/**
 * A stored summary with its secrets found again, from the request's file. Undefined when its output must not be
 * kept: it is no run, or it had secrets and the file no longer tells them.
 */
export function withItsSecrets(folder: Folder, summary: Summary): Summary | undefined {
  if (summary.op !== "run") return undefined;
  const read = readRequest(folder, summary.n, DEFAULT_LIMITS);
  const again = summarise(summary.n, read && "op" in read ? read : undefined);
  const command = ({ argv, env }: Summary) => JSON.stringify([argv, env]);
  if (command(again) === command(summary)) return withSecrets(summary, secretsOf(again));
  return command(summary).includes(MASK) ? undefined : summary;
}
