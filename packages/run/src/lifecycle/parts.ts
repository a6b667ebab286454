import { messageOf } from "@postern/protocol";
import { forwardsPart } from "../ports/forwards.ts";
import { PortsPart } from "../ports/ports-part.ts";
import { sshAgentPart } from "../ports/ssh-agent.ts";
import { proxyPart } from "../proxy/proxy-part.ts";
import type { RunPart, RunPlan } from "../runs/run-part.ts";
import type { Notice } from "../runs/waiting.ts";

/** Checks what the plan asks for, and makes nothing yet. The parts come in the order of their closing lines. */
export async function planParts(plan: RunPlan): Promise<RunPart[]> {
  const { agent, snapshot = agent !== undefined, forward, sshAgent } = plan.options;
  const parts = await Promise.all([
    new PortsPart(plan),
    forward && forwardsPart(plan),
    sshAgent && sshAgentPart(process.env),
    proxyPart(plan),
    // These two bring the parsers of agents' settings and the snapshot store, which a plain run should not load.
    agent !== undefined && import("../agents/agent-part.ts").then(({ agentPart }) => agentPart(agent, plan)),
    snapshot && import("../review/review-part.ts").then(({ ReviewPart }) => new ReviewPart(plan)),
  ]);
  return parts.flatMap((part) => part || []);
}

/** One step of every part's end. A part that fails is reported, and costs the run neither its clean-up nor its code. */
export async function endParts(parts: RunPart[], step: (part: RunPart) => unknown, notice: Notice): Promise<void> {
  const steps = await Promise.allSettled(parts.map(async (part) => step(part)));
  for (const done of steps) {
    if (done.status === "rejected") notice(messageOf(done.reason));
    else if (Array.isArray(done.value)) for (const line of done.value) notice(line);
  }
}
