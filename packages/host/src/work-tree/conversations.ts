import { join } from "node:path";
import { HOME_PREFIX } from "@postern/protocol";
import type { BUILT_IN_AGENTS, OwnAgents } from "@postern/settings";

/** Where in its home each agent keeps the conversations that it can resume. */
const BUILT_IN: Record<(typeof BUILT_IN_AGENTS)[number], string[]> = {
  claude: [".claude/projects"],
  codex: [".codex/sessions"],
  gemini: [".gemini/tmp"],
  opencode: [".local/share/opencode"],
  qwen: [".qwen/projects"],
};

/**
 * The folders of a home, from the record root, of which each branch has its own. Any agent may run in a home that is
 * not named after one. A temporary home shares nothing anyway.
 */
export function conversationFolders(home: string | null, own: OwnAgents = {}): string[] {
  if (home === null) return [];
  const byAgent = new Map(Object.entries(BUILT_IN));
  for (const [agent, { conversations }] of Object.entries(own)) byAgent.set(agent, conversations);
  const folders = byAgent.get(home.slice(HOME_PREFIX.length)) ?? [...byAgent.values()].flat();
  return [...new Set(folders)].map((folder) => join(home, folder));
}
