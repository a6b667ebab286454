import { HOME_PREFIX, requestFile } from "@postern/protocol";
import { readHostFile } from "@postern/system";
import type { Launcher } from "../launcher.ts";
import { fieldsOf, holderOf, listRequests, sandboxId } from "../listing.ts";
import { errorFor, rethrow } from "./errors.ts";
import type { SandboxDefaults, SandboxInfo } from "./types/sandbox.ts";

const textOf = (value: unknown): string | undefined => (typeof value === "string" ? value : undefined);

/** The fields of an `open` request whose sandbox is ready and has not ended. */
function openFields({ folder }: Launcher, n: number): Record<string, unknown> | undefined {
  const fields = fieldsOf(folder, n);
  if (fields.op !== "open" || folder.stat(requestFile(n, "exit"))) return undefined;
  folder.refresh(requestFile(n, "out"));
  return folder.stat(requestFile(n, "out"))?.size ? fields : undefined;
}

function currentSession(launcher: Launcher): string {
  launcher.host = readHostFile(launcher.folder) ?? launcher.host;
  return launcher.host.session;
}

export function listOpen(launcher: Launcher): SandboxInfo[] {
  const session = currentSession(launcher);
  return listRequests(launcher.folder, false).flatMap(({ n, op, whoami }) => {
    const fields = op === "open" && openFields(launcher, n);
    if (!fields) return [];
    const home = fields.temporaryHome ? undefined : (textOf(fields.home)?.replace(HOME_PREFIX, "") ?? "default");
    const kept = { detached: fields.leaseMs === undefined, durable: fields.durable === true };
    return { id: sandboxId(session, n), whoami, home, profile: textOf(fields.profile), ...kept };
  });
}

/** Throws `SandboxLost` unless the id names a sandbox that is open now. */
export function findOpen(launcher: Launcher, id: string) {
  try {
    const n = holderOf(id, currentSession(launcher));
    const fields = openFields(launcher, n);
    if (!fields) throw errorFor("sandbox_lost", `sandbox ${id} is not open: take one from list(), or open another`);
    const defaults: SandboxDefaults = Object(fields.defaults);
    return { n, defaults, profile: textOf(fields.profile), durable: fields.durable === true };
  } catch (error) {
    rethrow(error);
  }
}
