import { PosternError } from "@postern/protocol";
import type { Profile } from "@postern/settings";

export interface Deadline {
  ms: number;
  reason(): PosternError;
}

/** The request's own timeout, or else the host's ceiling. Throws `denied` when it asks for more than that. */
export function deadlineFor(timeoutMs: number | undefined, { limits }: Profile): Deadline {
  const ceiling = `limits.maxTimeMs (${limits.maxTimeMs})`;
  if (timeoutMs !== undefined && timeoutMs > limits.maxTimeMs) {
    throw new PosternError("denied", `timeoutMs ${timeoutMs} is more than ${ceiling}: ask for less, or raise it`);
  }
  const limit = timeoutMs === undefined ? ceiling : `timeoutMs (${timeoutMs})`;
  return {
    ms: timeoutMs ?? limits.maxTimeMs,
    reason: () => new PosternError("timeout", `stopped at ${limit}: raise it if the work needs longer`),
  };
}
