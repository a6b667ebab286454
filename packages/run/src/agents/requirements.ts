import { keyWanted, type Route } from "@postern/egress";
import { type HostInfo, PosternError } from "@postern/protocol";
import type { OwnAgents } from "@postern/settings";
import { presetOf } from "./own-presets.ts";

export const routeOfAgent = (name: string, own?: OwnAgents): string => presetOf(name, own).route;

export function checkAgentKey(name: string, routes: readonly Route[], own?: OwnAgents): void {
  const route = routes.find((one) => one.name === routeOfAgent(name, own));
  const wayOut = route && keyWanted(route);
  if (wayOut) throw new PosternError("invalid_config", `the agent ${name} has no key: ${wayOut}`);
}

export function checkIsolated(runner: string | undefined): void {
  if (runner !== "local") return;
  const message = "--agent turns off the agent's own safeguards, and the local runner has none: use --runner docker";
  throw new PosternError("unsupported", message);
}

export function checkWatcher({ runner, features }: HostInfo): void {
  checkIsolated(runner);
  if (features.includes("egress")) return;
  throw new PosternError(
    "unsupported",
    "an agent reaches its model through the proxy: start the watcher with --egress, on a folder other than the mailbox",
  );
}
