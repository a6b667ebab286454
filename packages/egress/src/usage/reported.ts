import type { Tokens } from "./tokens.ts";

const isObject = (value: unknown): value is Record<string, unknown> => typeof value === "object" && value !== null;

/** The counts that one reply has reported so far, in the shape of any of the three model APIs. */
export class Reported {
  /** A stream repeats its counts as they grow, so the highest of each is kept. */
  readonly #counts = new Map<string, number>();

  get any(): boolean {
    return this.#counts.size > 0;
  }

  /** Takes a whole reply, or one event of a stream. */
  read(document: unknown): void {
    for (const part of [document].flat().filter(isObject)) {
      for (const holder of [part, part.message, part.response].filter(isObject)) {
        const usage = holder.usage ?? holder.usageMetadata;
        if (!isObject(usage)) continue;
        const details = usage.input_tokens_details ?? usage.prompt_tokens_details;
        this.#keep({ ...usage, cached_tokens: isObject(details) && details.cached_tokens });
      }
    }
  }

  get tokens(): Tokens {
    const sum = (...names: string[]) => names.reduce((total, name) => total + (this.#counts.get(name) ?? 0), 0);
    // Some gateways give one count under two APIs' names.
    const either = (...names: string[]) => Math.max(...names.map((name) => sum(name)));
    // OpenAI and Google count cached tokens as a part of the input, and Anthropic apart from it.
    const within = either("cached_tokens", "cachedContentTokenCount");
    const prompt = either("input_tokens", "prompt_tokens", "promptTokenCount");
    return {
      input: Math.max(0, prompt - within) + sum("cache_creation_input_tokens", "toolUsePromptTokenCount"),
      output: either("output_tokens", "completion_tokens", "candidatesTokenCount") + sum("thoughtsTokenCount"),
      cached: within || sum("cache_read_input_tokens"),
    };
  }

  #keep(usage: Record<string, unknown>): void {
    for (const [name, count] of Object.entries(usage)) {
      if (!/token/i.test(name) || typeof count !== "number" || !Number.isSafeInteger(count)) continue;
      this.#counts.set(name, Math.max(count, this.#counts.get(name) ?? 0));
    }
  }
}
