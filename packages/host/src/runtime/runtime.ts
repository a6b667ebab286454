import { statSync } from "node:fs";
import { join } from "node:path";
import { REJOIN_SOCKET, RUNTIME_DIR } from "@postern/protocol";
import { shortHash } from "@postern/settings";
import { assembleRuntime } from "./assemble-runtime.ts";
import { provideCached } from "./cache.ts";
import { buildId } from "./installation.ts";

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

/** An image's values of these would change the guest's own process. */
export const GUEST_ENV = { NODE_OPTIONS: "", LD_PRELOAD: "" };

const BRIDGE = `process.stdin.pipe(net.connect(${JSON.stringify(REJOIN_SOCKET)})).on("close", () => process.exit()).pipe(process.stdout)`;

/** Run in a durable guest's sandbox, this makes its own stdin and stdout that guest's stream. */
export const REJOIN_COMMAND = [...RUNTIME_NODE, "--v8-pool-size=1", "--eval", BRIDGE];

/** The folder under `cache` for the runtime of this build and this `source` of Node. */
export const runtimeFolder = (cache: string, ...source: unknown[]): string =>
  join(cache, `runtime-${shortHash([buildId(), ...source].join())}`);

/** Throws `unsupported` for a Node that cannot serve. */
export function runtimeFromNode(cache: string, node: string): Promise<string> {
  const { size, mtimeMs } = statSync(node);
  return provideCached(runtimeFolder(cache, node, size, mtimeMs), (staging) => assembleRuntime(staging, node));
}
