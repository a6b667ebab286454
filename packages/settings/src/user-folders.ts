import { homedir } from "node:os";
import { isAbsolute, join } from "node:path";

const FALLBACKS = { CONFIG: ".config", STATE: ".local/state", CACHE: ".cache" };

/** Postern's folder under one of the user's XDG base folders. */
export function userFolder(kind: keyof typeof FALLBACKS, env = process.env): string {
  const chosen = env[`XDG_${kind}_HOME`];
  return join(chosen && isAbsolute(chosen) ? chosen : join(homedir(), FALLBACKS[kind]), "postern");
}
