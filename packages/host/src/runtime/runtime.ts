import { readFileSync, realpathSync, statSync } from "node:fs";
import { join } from "node:path";
import { REJOIN_SOCKET, RUNTIME_DIR } from "@postern/protocol";
import { shortHash } from "@postern/settings";
import { assembleRuntime } from "./assemble-runtime.ts";
import { isPlaced, markUsed } from "./cache.ts";
import { BUNDLE_DIR } from "./installation.ts";

export const LOADER = `${RUNTIME_DIR}/lib/ld.so`;

/** A program of the runtime in any Linux image, with the runtime's own loader and libraries. */
const program = (name: string) => [LOADER, "--library-path", `${RUNTIME_DIR}/lib`, `${RUNTIME_DIR}/${name}`];

export const RUNTIME_NODE = program("postern-guest");
/** Runs the command that follows it. */
export const INIT_COMMAND = [...program("sh"), `${RUNTIME_DIR}/init`];

/** Runs a script of the bundle on that Node. */
export const runtimeCommand = (script: string, nodeFlags: string[] = []): string[] => [
  ...RUNTIME_NODE,
  ...nodeFlags,
  // Without this, Node would look for --env-file among the script's arguments too.
  "--",
  `${RUNTIME_DIR}/${script}`,
];

// Few threads, since they count against limits.processes.
export const GUEST_COMMAND = runtimeCommand("start-guest.cjs", ["--v8-pool-size=1"]);

const BRIDGE = `process.stdin.pipe(net.connect(${JSON.stringify(REJOIN_SOCKET)})).on("close", () => process.exit()).pipe(process.stdout)`;

/** Run in a durable guest's sandbox, this makes its own stdin and stdout that guest's stream. */
export const REJOIN_COMMAND = [...RUNTIME_NODE, "--v8-pool-size=1", "--eval", BRIDGE];

/** The folder under `cache` with the runtime for this build and this `source` of Node. It is made on first need. */
export async function provideRuntime(
  cache: string,
  source: unknown[],
  assemble: (folder: string) => Promise<void>,
): Promise<string> {
  const build = readFileSync(join(BUNDLE_DIR, "build-id"), "utf8");
  const folder = join(cache, `runtime-${shortHash([build, ...source].join())}`);
  if (!isPlaced(folder)) await assemble(folder);
  markUsed(folder);
  return realpathSync(folder);
}

/** Throws `unsupported` for a Node that cannot serve. */
export function runtimeFromNode(cache: string, node: string): Promise<string> {
  const { size, mtimeMs } = statSync(node);
  return provideRuntime(cache, [node, size, mtimeMs], (folder) => assembleRuntime(folder, node));
}
