import { constants } from "node:os";
import { McpServer } from "@modelcontextprotocol/sdk/server/mcp.js";
import { StdioServerTransport } from "@modelcontextprotocol/sdk/server/stdio.js";
import { clip } from "@postern/protocol/printable";
import { addCommandTools } from "../mcp/command-tools.ts";
import { addFileTools } from "../mcp/file-tools.ts";
import { type SandboxFlags, SandboxSource } from "../mcp/sandbox-source.ts";
import { addTerminalTools } from "../mcp/terminal-tools.ts";
import { toolsOf } from "../mcp/tools.ts";
import { say } from "../say.ts";

const INSTRUCTIONS =
  "These tools all work in one sandbox that holds the project's work tree. Relative paths start at the work tree.";

export async function mcp(flags: SandboxFlags, version: string): Promise<number> {
  const server = new McpServer({ name: "postern", version }, { instructions: INSTRUCTIONS });
  const source = new SandboxSource(flags, () => server.server.getClientVersion()?.name);
  const tool = toolsOf(server, source);
  for (const add of [addCommandTools, addFileTools, addTerminalTools]) add(tool);
  // Among these is a message too large for the transport, which then closes.
  server.server.onerror = (error) => say(clip(error.message, 500));
  const ended = new Promise<number>((resolve) => {
    server.server.onclose = () => resolve(0);
    process.stdin.on("end", () => resolve(0));
    process.stdout.on("error", () => resolve(0));
    for (const signal of ["SIGTERM", "SIGINT", "SIGHUP"] as const) {
      process.once(signal, () => resolve(128 + constants.signals[signal]));
    }
  });
  await server.connect(new StdioServerTransport());
  const code = await ended;
  await server.close();
  await source.close();
  return code;
}
