import { once } from "node:events";
import { appendFileSync, readdirSync, readFileSync } from "node:fs";
import { join } from "node:path";
import { gzipSync } from "node:zlib";
import { expect, onTestFinished, test, vi } from "vitest";
import { parseCount } from "../src/usage/tokens.ts";
import { folder, KEY, proxy, site, WEBSOCKET } from "./rig.js";

const stream = (...events) => events.map((event) => `data: ${JSON.stringify(event)}\r\n\r\n`).join("");
const SSE = { "content-type": "text/event-stream" };
const POST = { method: "POST", body: "x".repeat(400) };
const usageOf = (egress) => egress.events.filter(({ event }) => event === "usage");

async function model(serve, options = {}) {
  const server = await site((request, response) => request.resume().on("end", () => serve(response)));
  const egress = await proxy({ route: [`openai=${server.url}`], env: { OPENAI_API_KEY: KEY }, ...options });
  return Object.assign(egress, { server, call: () => egress.fetch("/openai/v1/responses", POST) });
}

// Each is 100 tokens of input, 20 of output and 3,000 from a cache.
const anthropic = { input_tokens: 60, cache_creation_input_tokens: 40, cache_read_input_tokens: 3000 };
const responses = { input_tokens: 3100, input_tokens_details: { cached_tokens: 3000 }, output_tokens: 20 };
const chat = { prompt_tokens: 3100, prompt_tokens_details: { cached_tokens: 3000 }, completion_tokens: 20 };
const gemini = {
  promptTokenCount: 3100,
  cachedContentTokenCount: 3000,
  candidatesTokenCount: 15,
  thoughtsTokenCount: 5,
};
const interaction = {
  total_input_tokens: 3090,
  total_tool_use_tokens: 10,
  total_cached_tokens: 3000,
  total_output_tokens: 15,
  total_thought_tokens: 5,
};
const decoy = { text: 'é "usage":{"input_tokens":999}', input: { usage: { input_tokens: 999 } } };
const START = { type: "message_start", message: { usage: { ...anthropic, output_tokens: 1 } } };

test.for([
  ["Anthropic's reply", { content: [decoy], usage: { ...anthropic, output_tokens: 20 } }],
  ["Anthropic's stream", stream(START, { delta: decoy }, { usage: { input_tokens: null, output_tokens: 20 } })],
  ["OpenAI's response", { usage: responses }],
  ["OpenAI's stream", stream({ response: { usage: null } }, { response: { usage: responses } })],
  ["a chat completion", { usage: chat }],
  ["a streamed chat completion", `${stream({ usage: null }, { usage: chat })}data: [DONE]\n\n`],
  ["Gemini's reply", { usageMetadata: gemini }],
  ["Gemini's list of replies", [{ usageMetadata: { promptTokenCount: 3100 } }, { usageMetadata: gemini }]],
  [
    "Anthropic's iterations",
    stream(START, {
      usage: {
        output_tokens: 5,
        iterations: [
          { input_tokens: 30, output_tokens: 15 },
          { ...anthropic, input_tokens: 30, output_tokens: 5 },
        ],
      },
    }),
  ],
  ["Gemini's interaction", { usage: interaction }],
  ["Gemini's streamed interaction", stream({ interaction: {} }, { interaction: { usage: interaction } })],
  ["a reply whose reasoning only its total holds", { usage: { ...chat, completion_tokens: 2, total_tokens: 3120 } }],
  ["a reply whose total holds no more than its parts", { usage: { ...responses, total_tokens: 3120 } }],
  ["Gemini's stream", stream({ usageMetadata: { promptTokenCount: 3100 } }, { usageMetadata: gemini })],
])("the tokens in %s are counted, however it is cut up, and it arrives unchanged", async ([, reply]) => {
  const body = typeof reply === "string" ? reply : JSON.stringify(reply, null, 1);
  const egress = await model((response) => {
    response.writeHead(200, body === reply ? SSE : {});
    for (const byte of Buffer.from(body)) response.write(Buffer.of(byte));
    response.end();
  });
  expect((await egress.call()).body).toBe(body);
  await expect.poll(() => usageOf(egress)).toMatchObject([{ route: "openai", input: 100, output: 20, cached: 3000 }]);
  expect(usageOf(egress)[0].estimated).toBeUndefined();
});

test("a compressed reply is counted", async () => {
  const body = gzipSync(JSON.stringify({ usage: chat }));
  const egress = await model((response) => response.writeHead(200, { "content-encoding": "gzip" }).end(body));
  await egress.call();
  await expect.poll(() => usageOf(egress)).toMatchObject([{ input: 100 }]);
});

test("half an event is passed on at once, and hanging up then does not make the call free", async () => {
  const sent = `${stream(START, {}, {}, {})}data: {"half`;
  const egress = await model((response) => response.writeHead(200, SSE).write(sent), { budget: "3000" });
  const reply = await egress.open("/openai/v1/responses", POST);
  expect(String((await once(reply, "data"))[0])).toBe(sent);
  expect((await egress.call()).status).toBe(400);
  reply.destroy();
  await expect.poll(() => usageOf(egress)).toMatchObject([{ input: 100, output: 4, cached: 3000, estimated: true }]);
});

test("a model's reply with no counts is judged by size, and an error or another path costs nothing", async () => {
  const statuses = [500, 200, 200];
  const egress = await model((response) => response.writeHead(statuses.shift(), SSE).end(stream({}, {})));
  await egress.call();
  await egress.fetch("/openai/v1/responses/input_tokens", POST);
  await egress.call();
  await expect.poll(() => usageOf(egress)).toMatchObject([{ input: 100, output: 2, estimated: true }]);
});

test("once the budget is spent, calls get an error that is not for retrying, and go nowhere", async () => {
  const egress = await model((response) => response.end(JSON.stringify({ usage: chat })), { budget: "5k" });
  const replies = [await egress.call(), await egress.call(), await egress.call()];
  expect(replies.map(({ status }) => status)).toEqual([200, 200, 400]);
  expect(JSON.parse(replies[2].body).error.message).toContain("the budget of 5,000 tokens is spent (6,240 used)");
  expect(egress.server.requests).toHaveLength(2);
});

const SMALL = { method: "POST", body: JSON.stringify({ max_output_tokens: 10 }) };
const costing = (tokens) => JSON.stringify({ usage: { input_tokens: tokens - 1, output_tokens: 1 } });
const twelve = (egress, request) => Array.from({ length: 12 }, () => egress.fetch("/openai/v1/responses", request));

test.for([
  [1000, POST, 1],
  [1000, SMALL, 1],
  [4500, SMALL, 5],
])("twelve calls at once pass a budget of %i by one call at most", async ([budget, request, served]) => {
  const egress = await model((response) => setImmediate(() => response.end(costing(1000))), { budget: `${budget}` });
  const replies = await Promise.all(twelve(egress, request));
  expect(replies.filter(({ status }) => status === 200)).toHaveLength(served);
  expect(replies.filter(({ body }) => body.includes("is spent"))).toHaveLength(12 - served);
  expect(egress.server.requests).toHaveLength(served);
});

test.for([
  ["2M", POST, 0],
  ["50k", SMALL, 1],
])("calls run side by side while plenty of %s is left", async ([budget, request, earlier]) => {
  const held = [];
  const egress = await model(
    (response) => {
      held.push(response);
      if (held.length === earlier || held.length === earlier + 12)
        for (const one of held) one.writableEnded || one.end(costing(1000));
    },
    { budget },
  );
  if (earlier) await egress.call();
  expect((await Promise.all(twelve(egress, request))).map(({ status }) => status)).toEqual(Array(12).fill(200));
});

test("a call that waits for the budget, and whose client leaves, goes nowhere and holds nothing", async () => {
  const held = [];
  const egress = await model((response) => held.push(response) > 1 && response.end(costing(10)), { budget: "1000" });
  const first = egress.call();
  await expect.poll(() => held).toHaveLength(1);
  const { socket } = egress.raw("POST /openai/v1/responses HTTP/1.1\r\nContent-Length: 2\r\n\r\n{}");
  await expect.poll(() => egress.notices).toEqual([expect.stringContaining("others wait for them")]);
  await once(socket.destroy(), "close");
  await egress.fetch("/nowhere");
  held[0].end(costing(10));
  await first;
  expect((await egress.call()).status).toBe(200);
  expect(egress.server.requests).toHaveLength(2);
});

test.for([stream({}, {}), costing(1).replace(/\w+_tokens/g, "new_tokens")])(
  "under a budget, the reply %j, which cannot be counted, stops further calls",
  async (body) => {
    const egress = await model((response) => response.end(body), { budget: "1M" });
    expect(await egress.call()).toMatchObject({ status: 200, body });
    expect(await egress.call()).toMatchObject({ status: 400, body: expect.stringContaining("gave no count") });
    expect(egress.notices).toEqual([expect.stringContaining("further calls are stopped")]);
    expect(egress.server.requests).toHaveLength(1);
  },
);

test.for([
  [
    "anthropic",
    "POST /v1/messages?beta=true,POST /v1/messages/count_tokens,GET /v1/models",
    "POST /v1/messages/batches,DELETE /v1/files/a,GET /v1/organizations/users",
  ],
  [
    "openai",
    "POST /v1/chat/completions,POST /v1/responses/compact,GET /v1/models/a",
    "POST /v1/batches,GET /v1/responses/a,DELETE /v1/models/a,GET /v1/chat/completions",
  ],
  [
    "gemini",
    "POST /v1beta/models/a-2.5:streamGenerateContent?alt=sse,POST /v1beta/interactions",
    "POST /v1beta/models/a:batchGenerateContent,GET /v1beta/files,POST /v1beta/cachedContents",
  ],
])("the route %s adds its key to inference alone, until a rule opens more", async ([name, taken, refused]) => {
  const server = await site();
  const env = { [`${name.toUpperCase()}_API_KEY`]: KEY };
  const egress = await proxy({ route: [`${name}=${server.url}`], env, allow: [server.at] });
  const send = (call) => egress.fetch(`/${name}${call.split(" ")[1]}`, { method: call.split(" ")[0] });
  for (const call of refused.split(",")) expect((await send(call)).status, call).toBe(403);
  expect(server.requests).toEqual([]);
  await egress.proxy.change({ rules: egress.decisions.map(({ allow }) => allow) });
  for (const call of `${taken},${refused}`.split(",")) expect((await send(call)).status, call).toBe(200);
  expect(server.requests.every(({ rawHeaders }) => rawHeaders.join().includes(KEY))).toBe(true);
});

/** A model whose every call costs 3,120 tokens, under a daily budget. `today` is the file of the count. */
async function daily(dailyBudget) {
  const state = folder();
  vi.stubEnv("XDG_STATE_HOME", state);
  onTestFinished(() => vi.unstubAllEnvs());
  const egress = await model((response) => response.end(JSON.stringify({ usage: chat })), { config: { dailyBudget } });
  const [name] = readdirSync(join(state, "postern/usage"));
  return { ...egress, today: join(state, "postern/usage", name) };
}

test("the daily budget follows what others spend, and opens again on a new day", async () => {
  const egress = await daily("4k");
  expect((await egress.call()).status).toBe(200);
  await expect.poll(() => readFileSync(egress.today, "utf8")).toBe('{"version":1,"tokens":3120}\n');
  appendFileSync(egress.today, '{"version":1,"tok\n{"version":1,"tokens":880}\n{"version":1,"tokens":1');
  expect((await egress.call()).body).toContain("the daily budget of 4,000 tokens is spent (4,000 used)");
  vi.setSystemTime(Date.now() + 25 * 3_600_000);
  onTestFinished(() => vi.useRealTimers());
  expect((await egress.call()).status).toBe(200);
});

test("a daily count that cannot be read stops calls", async () => {
  const egress = await daily("1M");
  appendFileSync(egress.today, '{"version":2}\n');
  expect((await egress.call()).body).toMatch(/count cannot be read: .* upgrade Postern/);
  expect(egress.server.requests).toEqual([]);
});

test("a call that the proxy's end cuts short is counted before it has closed", async () => {
  const egress = await model((response) => response.writeHead(200, SSE).write(stream(START)));
  await once(
    (await egress.open("/openai/v1/responses", POST)).on("error", () => {}),
    "data",
  );
  await egress.proxy.close();
  expect(egress.proxy.report.tokens).toMatchObject({ calls: 1, cached: 3000 });
});

test("a WebSocket is no way round a budget", async () => {
  const egress = await model(() => {}, { budget: "1M" });
  expect(await egress.raw(`GET /openai/v1/responses HTTP/1.1\r\n${WEBSOCKET}\r\n`).closed).toContain("use HTTP");
  expect(egress.server.requests).toEqual([]);
});

test("a budget is read as people write it, and refused where that is unclear", async () => {
  expect(["2M", "1.5m", "500k", "1,000,000", "1_000", " 7 ", 7].map(parseCount)).toEqual([
    2e6, 15e5, 5e5, 1e6, 1e3, 7, 7,
  ]);
  expect(["", "0", "-1", "1.000", "1,5M", "$5", "5G", 1.5].filter(parseCount)).toEqual([]);
  await expect(proxy({ budget: "$5" })).rejects.toThrow('the budget "$5" is not valid');
  await expect(proxy({ config: { dailyBudget: 0 } })).rejects.toThrow('proxy.dailyBudget "0" is not valid');
});

test.for([
  ["ANTHROPIC_AUTH_TOKEN", "one"],
  ["CLAUDE_CODE_OAUTH_TOKEN", "one,oauth-2025-04-20"],
])("%s goes out as a bearer token", async ([variable, beta]) => {
  const server = await site((request, response) => response.end(request.headers.authorization));
  const egress = await proxy({ route: [`anthropic=${server.url}`], env: { [variable]: KEY } });
  const reply = await egress.fetch("/anthropic/v1/models", {
    headers: { "x-api-key": "mine", "anthropic-beta": "one" },
  });
  expect(reply.body).toBe("Bearer [redacted]");
  expect(server.requests[0].headers).toMatchObject({ authorization: `Bearer ${KEY}`, "anthropic-beta": beta });
  expect(server.requests[0].headers["x-api-key"]).toBeUndefined();
});

test("ANTHROPIC_AUTH_TOKEN goes to the gateway in ANTHROPIC_BASE_URL", async () => {
  const gateway = await site();
  const env = { ANTHROPIC_AUTH_TOKEN: KEY, ANTHROPIC_BASE_URL: `${gateway.url}/claude` };
  await (await proxy({ env })).fetch("/anthropic/v1/models");
  expect(gateway.requests).toMatchObject([{ url: "/claude/v1/models", headers: { authorization: `Bearer ${KEY}` } }]);
  await expect(proxy({ env: { ...env, ANTHROPIC_BASE_URL: "gateway" } })).rejects.toThrow("ANTHROPIC_BASE_URL must be");
});

test("a route with a key variable of its own never falls back to the user's Claude token", async () => {
  const config = { routes: { anthropic: { upstream: (await site()).url, keyVariable: "OTHER_KEY" } } };
  const egress = await proxy({ config, env: { CLAUDE_CODE_OAUTH_TOKEN: KEY } });
  expect((await egress.fetch("/anthropic/v1/x")).headers["postern-reason"]).toBe("missing_key");
});
