import { randomUUID } from "node:crypto";
import { messageOf, PROTOCOL } from "@postern/protocol";
import { proxyIsInMailbox, type Settings } from "@postern/settings";
import { Folder } from "@postern/system";
import { Claims } from "../claims/claims.ts";
import { DiskReserve } from "../claims/disk-reserve.ts";
import type { OwnTerminal } from "../console/own-terminal.ts";
import { Journal } from "../journal/journal.ts";
import { combine, knowingSecrets, type Observer } from "../journal/observer.ts";
import { hostSecrets } from "../journal/summary.ts";
import { describeWaits, Pipeline } from "../requests/pipeline.ts";
import { Heartbeat } from "./heartbeat.ts";
import type { Host } from "./host.ts";
import { answerOpenClaims } from "./recovery.ts";
import { startAndRejoin } from "./resumption.ts";
import { Session } from "./session.ts";
import { takeOver } from "./takeover.ts";

const FEATURES = [
  "stdin",
  "terminal",
  "plain",
  "progress",
  "lease",
  "open",
  "cancel",
  "attach",
  "file",
  "connect",
  "close",
  "keep-bytes",
  "job-control",
  "durable",
  "detached",
  "temporary-home",
  "background",
  "sandbox-of-run",
  "summary",
];

const FILE_ACTIONS = ["writeMany", "append", "exists", "rename", "copy", "pack", "unpack", "watch"];

/** What `host.json` announces for commands and files in an open sandbox. */
const sdkFeatures = ({ runner, localFileRoots }: Settings): string[] => [
  "defaults",
  "merge-stderr",
  "pid",
  "file-base64",
  "file-owner",
  ...FILE_ACTIONS.map((action) => `file-${action}`),
  ...(runner !== "local" || localFileRoots ? ["file-roots"] : []),
];

/** What the program around a watcher lends it. */
export interface ServeOptions {
  /** It serves one run, of which there may be many a minute. */
  isBrief?: boolean;
  /** Who follows the requests, besides the journal. */
  observers?: Observer[];
  terminal?: OwnTerminal | undefined;
}

export interface ServedMailbox {
  session: string;
  /** The code in `done`, or undefined after `stop`; by then nothing is left running. Rejects if the mailbox is lost. */
  finished: Promise<number | undefined>;
  /** Interrupts what runs, but leaves durable work to the next watcher. */
  stop(): void;
  /** Like `stop`, but first lets what runs finish, until `signal` is aborted. */
  drain(signal: AbortSignal): void;
}

type Undo = (step: () => unknown) => void;

/** The part of `host.json` that stays the same while a watcher lives. */
function describeHost({ settings, places, limits, passes, profiles: byName }: Host, { terminal }: ServeOptions) {
  const { runner, concurrency, profiles } = settings;
  return {
    protocol: PROTOCOL,
    features: [
      ...FEATURES,
      ...(settings.protectGit && runner !== "local" ? ["branch"] : []),
      ...sdkFeatures(settings),
      ...(terminal ? ["own-terminal"] : []),
      ...(places.egress ? ["egress"] : []),
      ...(proxyIsInMailbox(settings) ? ["mailbox-egress"] : []),
    ],
    limits: { ...limits, concurrency },
    profiles: Object.keys(profiles),
    runner,
    workspace: places.workspace,
    workPaths: Object.fromEntries([...byName].map(([name, { workPath }]) => [name, workPath])),
    ...(places.egress && { passHash: passes.hash }),
  };
}

async function assemble(host: Host, options: ServeOptions, undo: Undo): Promise<ServedMailbox> {
  const { settings, places, limits, notice } = host;
  const { keep, fresh } = settings;
  const folder = new Folder(places.mailbox);
  undo(() => folder.close());
  const journal = new Journal(places.state, settings.journal, notice);
  const observers = combine([journal, ...(options.observers ?? [])], (error) => notice(messageOf(error)));
  const secrets = hostSecrets(settings);
  const observer = knowingSecrets(observers, secrets);
  undo(() => observers.close());
  const { claimsFile, session, replacing } = await takeOver({
    folder,
    state: places.state,
    observer,
    limits,
    fresh,
    notice,
  });

  const instance = randomUUID();
  const reserve = new DiskReserve(folder);
  let pipeline: Pipeline | undefined;
  const fixed = { ...describeHost(host, options), session, instance };
  const current = () => ({
    next: pipeline?.next ?? 0,
    fault: host.engine.fault,
    waits: pipeline && describeWaits(pipeline),
  });
  const heartbeat = new Heartbeat({ folder, reserve, fixed, current, keep, notice });
  await heartbeat.claim(replacing);
  undo(() => {
    heartbeat.announce("stopped");
    claimsFile.release(heartbeat.lost.aborted);
    if (!heartbeat.lost.aborted) reserve.release();
  });
  claimsFile.begin(session, instance);
  journal.serve(session);

  undo(() => host.close());
  const { sandboxes, ...resumption } = await startAndRejoin(host, folder, claimsFile);
  sandboxes.keepWarm(host.kindOf({}));

  heartbeat.lost.throwIfAborted();
  const keepBeating = () => heartbeat.holds();
  const claims = new Claims({
    folder,
    claimsFile,
    reserve,
    observer: observers,
    session,
    secrets,
    keepBeating,
    notice,
  });
  answerOpenClaims({ folder, claimsFile, observer }, claims, session, resumption);
  const { terminal } = options;
  const policy = { settings, limits, kindOf: host.kindOf.bind(host) };
  pipeline = new Pipeline({ folder, claimsFile, claims, sandboxes, terminal, ...policy });
  for (const one of resumption.resumed.values()) pipeline.resume(one);
  const serving = new Session({ folder, claimsFile, claims, pipeline, heartbeat, settings, limits, notice });
  journal.applyRetention(options.isBrief);
  return {
    session,
    finished: serving.finished,
    stop: () => serving.stop(),
    drain: (signal) => void serving.drain(signal),
  };
}

/**
 * Serves the host's mailbox, and resolves once it is ready. However that ends, what was set up is taken down in
 * reverse, and the host is closed.
 */
export async function serveMailbox(host: Host, options: ServeOptions = {}): Promise<ServedMailbox> {
  const steps: (() => unknown)[] = [() => host.close()];
  async function takeDown(): Promise<void> {
    for (const step of steps.reverse()) {
      try {
        await step();
      } catch (error) {
        host.notice(messageOf(error));
      }
    }
  }
  try {
    const served = await assemble(host, options, (step) => steps.push(step));
    return { ...served, finished: served.finished.finally(takeDown) };
  } catch (error) {
    await takeDown();
    throw error;
  }
}
