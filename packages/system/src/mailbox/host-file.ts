import { HOST_FILE, type HostInfo } from "@postern/protocol";
import type { Folder } from "./folder.ts";

/** What `host.json` says now, or undefined when it is missing, half written or no watcher's. */
export function readHostFile(folder: Folder): HostInfo | undefined {
  try {
    folder.refresh(HOST_FILE);
    const info = JSON.parse(folder.readText(HOST_FILE) ?? "");
    return typeof info.session === "string" && typeof info.instance === "string" ? info : undefined;
  } catch {
    return undefined;
  }
}
