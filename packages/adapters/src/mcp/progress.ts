import type { ServerContext } from "@modelcontextprotocol/server";
import { clip, debugFailure, plainText } from "@postern/protocol";

const EVERY_MS = 1000;
const KEPT_CHARACTERS = 2000;
const SHOWN_CHARACTERS = 200;

/** Tells a client that asked for it that a call is still at work, so that it does not give up waiting. */
export class Progress {
  readonly #timer: NodeJS.Timeout | undefined;
  #recent = "";

  constructor({ mcpReq }: ServerContext) {
    const progressToken = mcpReq._meta?.progressToken;
    if (progressToken === undefined) return;
    let seconds = 0;
    this.#timer = setInterval(() => {
      const line = plainText(this.#recent).trim().split("\n").at(-1);
      const params = { progressToken, progress: ++seconds, message: clip(line || "working", SHOWN_CHARACTERS) };
      if (!mcpReq.signal.aborted)
        mcpReq.notify({ method: "notifications/progress", params }).catch(debugFailure("reporting progress"));
    }, EVERY_MS);
  }

  /** The last line of this output is the next report's message. */
  add(output: string): void {
    this.#recent = (this.#recent + output).slice(-KEPT_CHARACTERS);
  }

  end(): void {
    clearInterval(this.#timer);
  }
}
