import { addTokens, NO_TOKENS, type Tokens, totalOf } from "./tokens.ts";

type Counts = Map<string, number>;

export const isObject = (value: unknown): value is Record<string, unknown> =>
  typeof value === "object" && value !== null;

/** A stream repeats its counts as they grow, so the highest of each is kept. */
function keep(counts: Counts, usage: Record<string, unknown>): Counts {
  const details = usage.input_tokens_details ?? usage.prompt_tokens_details;
  for (const [name, count] of Object.entries({ ...usage, cached_tokens: isObject(details) && details.cached_tokens })) {
    if (!/token/i.test(name) || typeof count !== "number" || !Number.isSafeInteger(count)) continue;
    counts.set(name, Math.max(count, counts.get(name) ?? 0));
  }
  return counts;
}

function tokensOf(counts: Counts): Tokens {
  // Some gateways give one count under two APIs' names.
  const either = (...names: string[]) => Math.max(...names.map((name) => counts.get(name) ?? 0));
  // OpenAI and Google count cached tokens as a part of the input, and Anthropic apart from it.
  const within = either("cached_tokens", "cachedContentTokenCount", "total_cached_tokens");
  const prompt = either("input_tokens", "prompt_tokens", "promptTokenCount", "total_input_tokens");
  const ofTools = either("toolUsePromptTokenCount", "total_tool_use_tokens");
  const input = Math.max(0, prompt - within) + either("cache_creation_input_tokens") + ofTools;
  const cached = within || either("cache_read_input_tokens");
  const answer = either("output_tokens", "completion_tokens", "candidatesTokenCount", "total_output_tokens");
  const thoughts = either("thoughtsTokenCount", "total_thought_tokens");
  // Some servers show reasoning only as what the total has beyond its parts.
  const output = Math.max(answer + thoughts, either("total_tokens", "totalTokenCount") - input - cached);
  return { input, output, cached };
}

/** The counts that one reply has reported so far, in the shape of any of the three model APIs. */
export class Reported {
  readonly #counts: Counts = new Map();
  /** Anthropic's top-level counts leave out compaction and advisors, which only `iterations` lists. */
  #iterations = NO_TOKENS;

  /** Takes a whole reply, or one event of a stream. */
  read(document: unknown): void {
    for (const part of [document].flat().filter(isObject)) {
      for (const holder of [part, part.message, part.response, part.interaction].filter(isObject)) {
        const usage = holder.usage ?? holder.usageMetadata;
        if (!isObject(usage)) continue;
        keep(this.#counts, usage);
        const each = [usage.iterations].flat().filter(isObject);
        const summed = each.map((one) => tokensOf(keep(new Map(), one))).reduce(addTokens, NO_TOKENS);
        if (totalOf(summed) > totalOf(this.#iterations)) this.#iterations = summed;
      }
    }
  }

  get tokens(): Tokens {
    const top = tokensOf(this.#counts);
    const most = (kind: keyof Tokens) => Math.max(top[kind], this.#iterations[kind]);
    return { input: most("input"), output: most("output"), cached: most("cached") };
  }
}
