import { imageOfAgent, provideOwnImage } from "@postern/host";
import { messageOf } from "@postern/protocol";
import { pickProfile, resolveProfiles } from "@postern/settings";
import { markWritable } from "@postern/system";
import { checkIsolated } from "../agents/agent-request.ts";
import { ControlServer } from "../control/control-server.ts";
import { sshAgentPart } from "../ports/forwards.ts";
import { parsePublication } from "../ports/mappings.ts";
import { PortsPart } from "../ports/ports-part.ts";
import { proxyPart } from "../proxy/proxy-part.ts";
import type { RunContext, RunPart } from "../runs/run-part.ts";
import type { Notice } from "../runs/waiting.ts";

/** A host builds the images of the built-in agents only. */
const ownAgentPart = (agent: string, { plan: { agents, image }, notice, signal }: RunContext): RunPart => ({
  async prepare() {
    if (image === imageOfAgent(agent, agents)) await provideOwnImage({ agent, agents }, notice, signal);
    return undefined;
  },
});

/** Checks what the plan asks for, and makes nothing yet. The parts come in the order of their closing lines. */
export async function planParts(context: RunContext): Promise<RunPart[]> {
  const { agent, agents, importSettings, sshAgent, runner, workspace } = context.plan;
  if (agent !== undefined) checkIsolated(runner);
  markWritable(workspace);
  // It brings the parsers of TOML, JSON5 and INI, which no other run should load.
  const imports =
    agent !== undefined && importSettings
      ? (await import("../agents/import/stage-settings.ts")).importPart(agent, context)
      : undefined;
  const parts = await Promise.all([
    new PortsPart(context),
    sshAgent && sshAgentPart(process.env),
    proxyPart({ ...context, mcp: imports?.mcp }),
    agent !== undefined && agents?.[agent]?.npm !== undefined && ownAgentPart(agent, context),
    imports,
  ]);
  return parts.flatMap((part) => part || []);
}

/** Throws as a run with this plan would, but starts nothing. */
export async function checkRun(plan: RunContext["plan"], notice: Notice): Promise<void> {
  pickProfile(resolveProfiles(plan, {}), plan.profile);
  for (const entry of plan.publish) parsePublication(entry);
  const { signal } = new AbortController();
  await planParts({ request: { argv: [] }, plan, control: new ControlServer(), notice, signal, link: () => undefined });
}

/** One step of every part's end. A part that fails is reported, and costs the run neither its clean-up nor its code. */
export async function endParts(parts: RunPart[], step: (part: RunPart) => unknown, notice: Notice): Promise<void> {
  const steps = await Promise.allSettled(parts.map(async (part) => step(part)));
  for (const done of steps) {
    if (done.status === "rejected") notice(messageOf(done.reason));
    else if (Array.isArray(done.value)) for (const line of done.value) notice(line);
  }
}
