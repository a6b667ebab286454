import { randomUUID } from "node:crypto";
import { messageOf, PROTOCOL } from "@postern/protocol";
import { proxyIsInMailbox, type Settings } from "@postern/settings";
import { Folder } from "@postern/system";
import { Claims } from "../claims/claims.ts";
import { DiskReserve } from "../claims/disk-reserve.ts";
import type { OwnTerminal } from "../console/shared-console.ts";
import { Journal } from "../journal/journal.ts";
import { combine, type Observer } from "../journal/observer.ts";
import { hostSecrets } from "../journal/summary.ts";
import { describeWaits, Pipeline } from "../requests/pipeline.ts";
import { Heartbeat } from "./heartbeat.ts";
import type { Host } from "./host.ts";
import { answerOpenClaim } from "./recovery.ts";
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
function describeHost({ settings, places, limits, proxy, profiles: byName }: Host, { terminal }: ServeOptions) {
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
    ...(places.egress && { passHash: proxy.passHash }),
  };
}

async function assemble(host: Host, options: ServeOptions, undo: Undo): Promise<ServedMailbox> {
  const { settings, places, limits, notice } = host;
  const folder = new Folder(places.mailbox);
  undo(() => folder.close());
  const journal = new Journal(places.state, settings.journal, notice);
  const observer = combine([journal, ...(options.observers ?? [])], (error) => notice(messageOf(error)));
  undo(() => observer.close());
  const parts = { folder, observer, settings, limits, secrets: hostSecrets(settings), notice };
  const { mailbox, session, replacing } = await takeOver(places.state, parts);
  const { claimsFile } = mailbox;

  const instance = randomUUID();
  const reserve = new DiskReserve(folder);
  let pipeline: Pipeline | undefined;
  const fixed = { ...describeHost(host, options), session, instance };
  const current = () => ({
    next: pipeline?.next ?? 0,
    fault: host.fault,
    waits: pipeline && describeWaits(pipeline),
  });
  const heartbeat = new Heartbeat({ folder, reserve, fixed, current, keep: settings.keep, notice });
  await heartbeat.claim(replacing);
  undo(() => {
    heartbeat.announce("stopped");
    claimsFile.release(heartbeat.lost.aborted);
    if (!heartbeat.lost.aborted) reserve.release();
  });
  claimsFile.begin(session, instance);
  journal.serve(session);

  undo(() => host.close());
  const { sandboxes, resumed, lost } = await startAndRejoin(host, mailbox);
  sandboxes.keepWarm(host.kindOf({}));

  heartbeat.lost.throwIfAborted();
  const claims = new Claims({ ...mailbox, reserve, session, keepBeating: () => heartbeat.holds() });
  for (const [n, claim] of [...claimsFile.open])
    if (!resumed.has(n)) answerOpenClaim(mailbox, claims, claim, lost.get(n));
  pipeline = new Pipeline({
    ...mailbox,
    claims,
    sandboxes,
    terminal: options.terminal,
    kindOf: host.kindOf.bind(host),
  });
  for (const one of resumed.values()) pipeline.resume(one);
  const serving = new Session({ ...mailbox, claims, pipeline, heartbeat });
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
