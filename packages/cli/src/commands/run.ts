import { randomUUID } from "node:crypto";
import { isatty } from "node:tty";
import { findEndpoint } from "@postern/host/runners/docker/endpoint";
import type { Settings } from "@postern/host/settings/schema";
import { type LaunchFlags, launchRequest, type RunInput } from "../launch-request.ts";
import { watchAndLaunch } from "../run/one-request.ts";
import type { RunProxy } from "../run/proxy.ts";
import type { ProxyFlags } from "../run/proxy-plan.ts";
import { RunFolder } from "../run/run-folder.ts";
import { type PolicyFlags, runSettings } from "../run/run-settings.ts";
import { signalled } from "../run/signalled.ts";
import { removeContainers, sweepAbandoned } from "../run/sweep.ts";
import { say } from "../say.ts";
import { ownsTerminal } from "../terminal/owns-terminal.ts";

export type RunFlags = LaunchFlags & PolicyFlags & ProxyFlags & { egressLog?: string };

const atTerminal = ({ plain, stdin }: RunFlags): boolean =>
  !plain && stdin && [0, 1, 2].every(isatty) && ownsTerminal();

async function proxyFor(flags: RunFlags, settings: Settings, request: RunInput): Promise<RunProxy | undefined> {
  const { env } = process;
  if (!(flags.allow || flags.route || flags.agent || settings.proxy || env.POSTERN_ALLOW || env.POSTERN_ROUTE)) return;
  const plan = await (await import("../run/proxy-plan.ts")).planProxy(flags, settings, env);
  if (!plan) return;
  (await import("../run/key-exposure.ts")).checkKeysUnexposed(plan.routes, settings, request, env);
  return new (await import("../run/proxy.ts")).RunProxy(plan, flags.egressLog);
}

/** `postern run`: a watcher, a proxy if anything is allowed, one request, and nothing left afterwards. */
export async function run(argv: string[], flags: RunFlags): Promise<number> {
  // A notice that cannot be written is no reason to lose the run, its clean-up and its exit code.
  process.stderr.on("error", () => {});
  const settings = runSettings(flags);
  const asked = await launchRequest(argv, { ...flags, tty: flags.tty ?? atTerminal(flags) });
  // The launcher cannot outlive this watcher, and a lease would only expire under Ctrl-Z.
  const request = { ...asked, leaseMs: undefined };
  if (flags.agent !== undefined) (await import("../agents/requirements.ts")).checkIsolated(settings.runner);
  const proxy = await proxyFor(flags, settings, request);
  const local = settings.runner === "local";
  if (local)
    say("the local runner gives no isolation: the command runs as a plain process, with this machine's network");

  const engine = local ? undefined : findEndpoint(process.env).url;
  const interrupted = signalled();
  const label = randomUUID();
  const folder = RunFolder.create({ state: settings.state, engine, label });
  const abandon = () => removeContainers(folder).catch(() => {});
  const swept = sweepAbandoned(engine, settings);
  try {
    const places = { mailbox: folder.mailbox, egress: proxy && folder.egress };
    return await watchAndLaunch({ settings: { ...settings, ...places }, request, proxy, label, interrupted, abandon });
  } finally {
    for (const line of proxy?.summary() ?? []) say(line);
    folder.remove();
    await swept;
  }
}
