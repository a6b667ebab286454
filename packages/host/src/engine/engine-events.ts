import { createInterface } from "node:readline";
import { setTimeout as sleep } from "node:timers/promises";
import { debugFailure } from "@postern/protocol";
import type { Engine } from "./engine.ts";

const RECONNECT_MS = 1000;
// An out-of-memory event travels apart from the end of the stream.
const EVENT_DELAY_MS = 200;
const REMEMBERED_KILLS = 256;

/** Follows the engine's events, so that neither a changed image nor an out-of-memory kill needs a call per run. */
export class EngineEvents {
  /** Changes whenever an image may have. */
  generation = 0;
  /** While false, changes may be missed. */
  live = false;
  readonly #engine: Engine;
  readonly #onChange: () => void;
  readonly #closing = new AbortController();
  readonly #outOfMemory = new Set<string>();

  /** `onChange` is called when the subscription ends or begins again. */
  constructor(engine: Engine, onChange: () => void) {
    this.#onChange = onChange;
    this.#engine = engine;
  }

  async ranOutOfMemory(id: string): Promise<boolean> {
    await sleep(EVENT_DELAY_MS);
    return this.#outOfMemory.has(id);
  }

  /** Subscribes, and keeps doing so until closed. */
  follow(): void {
    const event = ["oom", "tag", "untag", "pull", "load", "loadfromarchive", "import", "delete"];
    const call = { filters: { event }, abortSignal: this.#closing.signal };
    this.#engine.patient.getEvents(call).then(
      (stream) => {
        this.live = true;
        if (this.generation > 0) this.#onChange();
        stream.on("close", () => this.#lose());
        createInterface({ input: stream })
          .on("line", (line) => this.#note(line))
          .on("error", debugFailure("following the engine's events"));
      },
      () => this.#lose(),
    );
  }

  close(): void {
    this.#closing.abort();
  }

  #lose(): void {
    if (this.live) this.generation++;
    this.live = false;
    if (this.#closing.signal.aborted) return;
    this.#onChange();
    setTimeout(() => this.follow(), RECONNECT_MS).unref();
  }

  #note(line: string): void {
    try {
      const { Type, Action, Actor } = JSON.parse(line);
      if (Type === "image") this.generation++;
      if (Action !== "oom") return;
      this.#outOfMemory.add(Actor.ID);
      const [oldest = ""] = this.#outOfMemory;
      if (this.#outOfMemory.size > REMEMBERED_KILLS) this.#outOfMemory.delete(oldest);
    } catch (error) {
      debugFailure("reading an event of the engine's")(error);
      this.generation++;
    }
  }
}
