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

/** Checks what the plan asks for, and makes nothing yet. The parts come in the order of their closing lines. */
export async function planParts(context: RunContext): Promise<RunPart[]> {
  const { agent, sshAgent, runner, workspace } = context.plan;
  if (agent !== undefined) checkIsolated(runner);
  markWritable(workspace);
  const parts = await Promise.all([
    new PortsPart(context),
    sshAgent && sshAgentPart(process.env),
    proxyPart(context),
    // It brings the parsers of agents' settings, which a plain run should not load.
    agent !== undefined && import("../agents/agent-part.ts").then(({ agentPart }) => agentPart(agent, context)),
  ]);
  return parts.flatMap((part) => part || []);
}

/** Throws as a run with this plan would, but starts nothing. */
export async function checkRun(plan: RunContext["plan"], notice: Notice): Promise<void> {
  pickProfile(resolveProfiles(plan, {}), plan.profile);
  for (const entry of plan.publish) parsePublication(entry);
  const { signal } = new AbortController();
  await planParts({ request: { argv: [] }, plan, control: new ControlServer(), notice, signal });
}

/** One step of every part's end. A part that fails is reported, and costs the run neither its clean-up nor its code. */
export async function endParts(parts: RunPart[], step: (part: RunPart) => unknown, notice: Notice): Promise<void> {
  const steps = await Promise.allSettled(parts.map(async (part) => step(part)));
  for (const done of steps) {
    if (done.status === "rejected") notice(messageOf(done.reason));
    else if (Array.isArray(done.value)) for (const line of done.value) notice(line);
  }
}
