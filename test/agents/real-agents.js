import { writeFileSync } from "node:fs";
import { join } from "node:path";
import { scratch } from "../rig/scratch.js";
import { KEY } from "../run/project.js";
import { serveHere } from "../run/servers.js";

/** Serves the mock model, which expects KEY, and reads its tasks from the folder. */
export function serveModel(cleanup, folder = scratch(cleanup)) {
  writeFileSync(join(folder, "key"), KEY);
  return serveHere(cleanup, join(import.meta.dirname, "mock-model.js"), folder);
}

/** Each built-in agent, with its key's variable and what its screen shows once it takes a task. */
export const AGENTS = [
  { agent: "claude", route: "anthropic", variable: "ANTHROPIC_API_KEY", ready: /bypass permissions/i },
  { agent: "codex", route: "openai", variable: "OPENAI_API_KEY", ready: /directory: +\/work|· \/work/ },
  { agent: "gemini", route: "gemini", variable: "GEMINI_API_KEY", ready: /Type your message/ },
  { agent: "opencode", route: "anthropic", variable: "ANTHROPIC_API_KEY", ready: /Ask anything/ },
  { agent: "qwen", route: "openai", variable: "OPENAI_API_KEY", ready: /Type your message/ },
];
