// Stands in for the model APIs, run as `node mock-model.js ADDRESS FOLDER`. It asks for one shell command and
// then says that it is finished. It prints its port, then a line for each request. The key is in FOLDER/key.
// With a list in FOLDER/commands.json, Anthropic's API asks for those in turn.
// With commands by task in FOLDER/tasks.json, it asks for that of the task which was given last.
import { once } from "node:events";
import { existsSync, readFileSync } from "node:fs";
import http from "node:http";
import { join } from "node:path";
import { text } from "node:stream/consumers";

const [address, folder] = process.argv.slice(2);
const key = readFileSync(join(folder, "key"), "utf8");
const COMMAND = "echo edited by the agent >>notes.txt";
const given = (name) => (existsSync(join(folder, name)) ? JSON.parse(readFileSync(join(folder, name))) : undefined);
const COMMANDS = given("commands.json") ?? [COMMAND];
const TASKS = given("tasks.json");
const FINISHED = "The notes are edited.";

const tasksIn = (text) =>
  Object.keys(TASKS ?? {})
    .filter((task) => text.includes(task))
    .sort((one, other) => text.indexOf(one) - text.indexOf(other));

/** The tasks in a request, whether Anthropic's API has had a result for each, and the last of those. */
function progress(body) {
  const { messages = [], tools = [] } = JSON.parse(body || "{}");
  const results = messages.flatMap(({ content }) => content ?? []).filter(({ type }) => type === "tool_result");
  const tasks = tasksIn(body);
  return {
    tasks,
    isDone: tools.length > 0 && tasks.length > 0 && results.length >= tasks.length,
    result: results.at(-1)?.content,
  };
}

function anthropic({ model, tools = [], messages }) {
  const shell = tools.find(({ name }) => /^bash$/i.test(name));
  const done = JSON.stringify(messages).split('"tool_result"').length - 1;
  const commands = TASKS ? tasksIn(JSON.stringify(messages)).map((task) => TASKS[task]) : COMMANDS;
  const calls = shell && done < commands.length;
  const [block, delta] = calls
    ? [
        { type: "tool_use", id: `toolu_${done + 1}`, name: shell.name, input: {} },
        { type: "input_json_delta", partial_json: JSON.stringify({ command: commands[done], description: "Edit" }) },
      ]
    : [
        { type: "text", text: "" },
        { type: "text_delta", text: FINISHED },
      ];
  const usage = { input_tokens: 1, output_tokens: 1 };
  return [
    {
      type: "message_start",
      message: { id: `msg_${crypto.randomUUID()}`, type: "message", role: "assistant", model, content: [], usage },
    },
    { type: "content_block_start", index: 0, content_block: block },
    { type: "content_block_delta", index: 0, delta },
    { type: "content_block_stop", index: 0 },
    { type: "message_delta", delta: { stop_reason: calls ? "tool_use" : "end_turn" }, usage },
    { type: "message_stop" },
  ];
}

function openai({ input }) {
  const item = input.some(({ type }) => type === "function_call_output")
    ? { type: "message", id: "msg_1", role: "assistant", content: [{ type: "output_text", text: FINISHED }] }
    : { type: "function_call", call_id: "call_1", name: "exec_command", arguments: JSON.stringify({ cmd: COMMAND }) };
  return [
    { type: "response.created", response: { id: "resp_1" } },
    { type: "response.output_item.done", item },
    {
      type: "response.completed",
      response: { id: "resp_1", usage: { input_tokens: 1, output_tokens: 1, total_tokens: 2 } },
    },
  ];
}

function chatCompletions({ tools = [], messages }) {
  const call = { name: "run_shell_command", arguments: JSON.stringify({ command: COMMAND, is_background: false }) };
  const calls = tools.some((tool) => tool.function.name === call.name) && !messages.some(({ role }) => role === "tool");
  const delta = calls
    ? { tool_calls: [{ index: 0, id: "call_1", type: "function", function: call }] }
    : { content: FINISHED };
  return [
    { id: "chat_1", choices: [{ index: 0, delta: { role: "assistant", ...delta } }] },
    {
      id: "chat_1",
      choices: [{ index: 0, delta: {}, finish_reason: calls ? "tool_calls" : "stop" }],
      usage: { prompt_tokens: 1, completion_tokens: 1, total_tokens: 2 },
    },
  ];
}

const geminiReply = (part) => ({
  candidates: [{ content: { role: "model", parts: [part] }, finishReason: "STOP" }],
  usageMetadata: { promptTokenCount: 1, candidatesTokenCount: 1, totalTokenCount: 2 },
});

function gemini({ contents }) {
  const called = JSON.stringify(contents).includes('"functionResponse"');
  return [
    geminiReply(
      called ? { text: FINISHED } : { functionCall: { name: "run_shell_command", args: { command: COMMAND } } },
    ),
  ];
}

const STREAMS = [
  [/\/v1\/messages$/, anthropic],
  [/\/v1\/responses$/, openai],
  [/\/v1\/chat\/completions$/, chatCompletions],
  [/:streamGenerateContent$/, gemini],
];

const server = http.createServer(async (request, reply) => {
  const { headers } = request;
  const path = request.url.split("?")[0];
  const body = await text(request);
  const hasKey = [headers["x-api-key"], headers["x-goog-api-key"], headers.authorization?.slice(7)].includes(key);
  console.log(
    JSON.stringify({
      path,
      hasKey,
      headers,
      ...(TASKS && progress(body)),
      knowsAllow: body.includes("postern allow HOST"),
      knowsUser: body.includes("Answer in rhyme."),
    }),
  );
  if (!hasKey) return reply.writeHead(401).end();
  // Gemini CLI first asks a small model which large one to use.
  if (path.endsWith(":generateContent")) {
    const choice = { complexity_reasoning: "", complexity_score: 1, reasoning: "", model_choice: "flash" };
    return reply
      .setHeader("content-type", "application/json")
      .end(JSON.stringify(geminiReply({ text: JSON.stringify(choice) })));
  }
  const events = STREAMS.find(([pattern]) => pattern.test(path))?.[1](JSON.parse(body));
  if (!events) return reply.writeHead(404).end();
  reply.setHeader("content-type", "text/event-stream");
  for (const event of events)
    reply.write(`${event.type ? `event: ${event.type}\n` : ""}data: ${JSON.stringify(event)}\n\n`);
  reply.end();
});
await once(server.listen(0, address), "listening");
console.log(JSON.stringify({ port: server.address().port }));
