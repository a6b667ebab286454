import { setTimeout as sleep } from "node:timers/promises";
import { type PosternError, type Request, roleOf } from "@postern/protocol";
import type { Summary } from "../journal/summary.ts";
import type { SandboxKind } from "../policy/specification.ts";
import type { SandboxRegistry } from "../sandboxes/registry.ts";
import type { Sandbox } from "../sandboxes/sandbox.ts";
import type { Job } from "./job.ts";

const DRAIN_LOOK_MS = 25;

/** A durable request that an earlier watcher claimed, and this one carries on with. */
export interface Resumed {
  summary: Summary;
  request: Request;
  kind: SandboxKind | undefined;
  /** Its own sandbox. Absent when it works in another's, or had none yet and so has run nothing. */
  sandbox?: Sandbox;
}

const isDurable = ({ claim }: Job): boolean => claim.summary.durable === true;

/** Stops these jobs, and resolves once each has ended. */
export async function stopAll(jobs: Job[], reason: PosternError): Promise<void> {
  for (const job of jobs) job.stop(reason);
  await Promise.all(jobs.map(({ answered }) => answered.promise));
}

/** Stops what cannot outlive this watcher, and leaves the rest running and unanswered. */
export async function handOver(jobs: ReadonlyMap<number, Job>, sandboxes: SandboxRegistry, reason: PosternError) {
  const durable = [...jobs.values()].filter((job) => isDurable(job) && !job.stopped.aborted);
  // The others first, since some need the stream of a durable sandbox to be stopped.
  const ending = [...jobs.values()].filter((job) => !durable.includes(job));
  await stopAll(ending, reason);
  const staying = durable.filter(({ claim }) => jobs.has(claim.summary.n));
  for (const job of staying) job.left = !job.sandbox?.link.lost.aborted;
  for (const { sandbox } of staying) if (sandbox) sandboxes.letGo(sandbox);
  await stopAll(staying, reason);
}

/** Resolves once nothing runs that a stop would interrupt, or when `signal` is aborted. */
export async function drained(jobs: ReadonlyMap<number, Job>, signal: AbortSignal): Promise<void> {
  const atRisk = (job: Job) => !isDurable(job) && roleOf(job.claim.summary) !== "follow";
  while (!signal.aborted && [...jobs.values()].some(atRisk)) await sleep(DRAIN_LOOK_MS);
}
