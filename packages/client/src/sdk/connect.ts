import { FIXED_ROOTS, homePath, WORK_DIR } from "@postern/protocol";
import { Launcher, LEASE_MS } from "../launcher.ts";
import * as check from "./arguments.ts";
import { commandChecks, sendCommand } from "./commands.ts";
import { abortedBy, errorFor, rethrow } from "./errors.ts";
import { type Hold, openDetached, ownHold, sharedHold } from "./holds.ts";
import { findOpen, listOpen } from "./open-sandboxes.ts";
import { sandboxOf } from "./sandbox.ts";
import { callIn, type Scope } from "./scope.ts";
import type { ConnectOptions, OpenOptions, Postern, Sandbox, SandboxDefaults } from "./types/sandbox.ts";

const openChecks = {
  ...check.processChecks,
  fileRoots: check.absolutePaths,
  home: check.filled,
  temporaryHome: check.flag,
  profile: check.filled,
  branch: check.filled,
  whoami: check.text,
  durable: check.flag,
  signal: check.abortSignal,
};

/** Connects to a mailbox. Rejects with `Unavailable` after a few seconds when no watcher serves it. */
export async function connect(options: ConnectOptions = {}): Promise<Postern> {
  check.checkOptions(options, {
    mailbox: check.filled,
    whoami: check.text,
    leaseMs: check.duration,
    onWait: check.callback,
    onNotice: check.callback,
  });
  const { whoami: usualName = process.env.POSTERN_WHOAMI || undefined, leaseMs = LEASE_MS, onNotice } = options;
  const launcher = await Launcher.open(options.mailbox).catch(rethrow);
  launcher.onWait = options.onWait ?? ((message) => console.error(`postern: ${message}`));
  launcher.onGap = () => launcher.onWait?.("the watcher is gone: durable calls wait for the next one");
  // Each with the disposer that it was made with, since its owner may put another in that place.
  const boxes = new Map<Sandbox, () => PromiseLike<void>>();
  let closing: Promise<void> | undefined;

  // A later watcher on the same mailbox may have another runner.
  const kind = () => (launcher.host.runner === "local" ? "local" : "sandbox");
  const cwd = (profile = "") =>
    kind() === "local" ? launcher.host.workspace : (launcher.host.workPaths?.[profile] ?? WORK_DIR);
  const scopeFor = ({ home, temporaryHome, profile, branch, whoami = usualName, durable }: OpenOptions): Scope => ({
    launcher,
    onNotice,
    cwd: cwd(profile),
    fields: {
      home: home && homePath(home),
      temporaryHome: temporaryHome || undefined,
      profile,
      branch,
      whoami,
      leaseMs,
      durable: durable || undefined,
    },
    check() {
      if (closing) throw errorFor("aborted", "the connection to the mailbox was closed: connect again");
    },
  });
  const close = () =>
    (closing ??= Promise.all([...boxes.values()].map((dispose) => dispose())).then(() => launcher.close()));

  function sandboxOn(hold: Hold, defaults: SandboxDefaults, options: OpenOptions): Sandbox {
    const { whoami = usualName, durable, profile } = options;
    // A sandbox's own lease covers the work in it, but a shared one would outlive this process.
    const fields = { whoami, durable: durable || undefined, ...(hold.shared && { leaseMs }) };
    const box = sandboxOf({ launcher, onNotice, hold, defaults, fields, kind: kind(), cwd: cwd(profile) });
    for (const [other, dispose] of boxes) if (other.closed) void dispose().then(() => boxes.delete(other));
    boxes.set(box, box[Symbol.asyncDispose]);
    return box;
  }

  return {
    get kind() {
      return kind();
    },
    get workspace() {
      return launcher.host.workspace;
    },
    async run(command, options = {}) {
      check.checkOptions(options, { ...commandChecks, ...openChecks });
      return (await sendCommand(scopeFor(options), command, options)).result;
    },
    async open(options = {}) {
      check.checkOptions(options, { ...openChecks, detached: check.flag });
      const { signal, whoami = usualName } = options;
      if (signal?.aborted) throw abortedBy(signal);
      const defaults = structuredClone({ cwd: options.cwd, env: { ...options.env }, fileRoots: options.fileRoots });
      const scope = scopeFor(options);
      scope.check();
      const opensHostFolders = defaults.fileRoots?.length && !launcher.host.features.includes("file-roots");
      if (opensHostFolders) throw errorFor("unsupported", FIXED_ROOTS);
      const request = { op: "open", defaults };
      const hold = options.detached
        ? sharedHold(launcher, await openDetached(launcher, { ...request, ...scope.fields }, signal), whoami)
        : await ownHold(await callIn(scope, request, {}), signal);
      return sandboxOn(hold, defaults, options);
    },
    async list() {
      scopeFor({}).check();
      return listOpen(launcher);
    },
    async sandbox(id) {
      check.filled(id, "id");
      scopeFor({}).check();
      const { n, defaults, ...options } = findOpen(launcher, id);
      return sandboxOn(sharedHold(launcher, n, usualName), defaults, options);
    },
    close,
    [Symbol.asyncDispose]: close,
  };
}
