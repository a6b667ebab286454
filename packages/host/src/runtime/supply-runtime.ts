// Puts a runtime together inside a container: a pod's init container, or one of a Node image. It says why if it cannot.
import { existsSync } from "node:fs";
import { messageOf } from "@postern/protocol";
import { assembleRuntime } from "./assemble-runtime.ts";
import { provideCached } from "./cache.ts";
import { buildId } from "./installation.ts";

export interface SupplyTask {
  /** The watcher's build. A guest of any other may not speak its protocol. */
  build: string;
  /** Where the runtime is to be. */
  runtime: string;
  /** For each setting, a file that is there if the claim is the folder that the watcher sees. */
  markers: Record<string, string>;
}

async function supply(): Promise<void> {
  const { build, runtime, markers }: SupplyTask = JSON.parse(process.argv[2] ?? "");
  if (buildId() !== build) {
    throw new Error("kubernetes.runtimeImage holds another build of Postern than the watcher: use the same for both");
  }
  for (const [setting, marker] of Object.entries(markers)) {
    if (existsSync(marker)) continue;
    const flag = setting === "homesClaim" ? "--root" : "--workspace";
    throw new Error(`kubernetes.${setting} is not the folder that the watcher has at ${flag}: mount it there`);
  }
  await provideCached(runtime, (staging) => assembleRuntime(staging, process.execPath));
}

supply().catch((error) => {
  console.error(messageOf(error));
  process.exitCode = 1;
});
