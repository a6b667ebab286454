import { McpServer } from "@modelcontextprotocol/server";
import { StdioServerTransport, serveStdio } from "@modelcontextprotocol/server/stdio";
import { clip } from "@postern/protocol";
import { addCommandTools } from "./command-tools.ts";
import { addFileTools } from "./file-tools.ts";
import { type SandboxFlags, SandboxSource } from "./sandbox-source.ts";
import { addSearchTools } from "./search-tools.ts";
import { addTerminalTools } from "./terminal-tools.ts";
import { toolsOf } from "./tools.ts";

const INSTRUCTIONS =
  "These tools all work in one sandbox that holds the project's work tree. Relative paths start at the work tree.";

/** Serves one client on this process's stdio, until it leaves or `signal` is aborted. */
export async function serveMcp(
  flags: SandboxFlags,
  { version, notice, signal }: { version: string; notice(message: string): void; signal: AbortSignal },
): Promise<void> {
  const source = new SandboxSource(flags);
  function newServer(): McpServer {
    const server = new McpServer({ name: "postern", version }, { instructions: INSTRUCTIONS });
    const tool = toolsOf(server, source);
    for (const add of [addCommandTools, addFileTools, addSearchTools, addTerminalTools]) add(tool);
    return server;
  }
  const transport = new StdioServerTransport();
  // The client's first message chooses the protocol's version. Among the errors is a message that is too large.
  const serving = serveStdio(newServer, { transport, onerror: (error) => notice(clip(error.message, 500)) });
  await new Promise<unknown>((resolve) => {
    const { onclose } = transport;
    transport.onclose = () => resolve(onclose?.());
    signal.addEventListener("abort", resolve);
    if (signal.aborted) resolve(undefined);
  });
  await serving.close();
  await source.close();
}
