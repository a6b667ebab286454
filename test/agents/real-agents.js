/** Each built-in agent, with its key's variable and what its screen shows once it takes a task. */
export const AGENTS = [
  { agent: "claude", route: "anthropic", variable: "ANTHROPIC_API_KEY", ready: /bypass permissions/i },
  { agent: "codex", route: "openai", variable: "OPENAI_API_KEY", ready: /directory: +\/work|· \/work/ },
  { agent: "gemini", route: "gemini", variable: "GEMINI_API_KEY", ready: /Type your message/ },
  { agent: "opencode", route: "anthropic", variable: "ANTHROPIC_API_KEY", ready: /Ask anything/ },
  { agent: "qwen", route: "openai", variable: "OPENAI_API_KEY", ready: /Type your message/ },
];
