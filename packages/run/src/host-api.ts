import { chmodSync, mkdtempSync } from "node:fs";
import { rm } from "node:fs/promises";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { debuglog } from "node:util";
import { check, connect, type Sandbox } from "@postern/client";
import { openHost, serveMailbox } from "@postern/host";
import { planFromOptions } from "@postern/settings";
import { removeFolder } from "./prune/leftover.ts";

export { PosternError } from "@postern/protocol";

/** The settings of a config file, under the same names. Nothing is read from the environment. */
export interface WatcherOptions {
  /** The shared folder. */
  mailbox?: string | undefined;
  /** The work tree. */
  workspace?: string | undefined;
  /** Default `"docker"`. `"native"` needs no engine. `"local"` has no isolation. */
  runner?: "docker" | "native" | "kubernetes" | "local" | undefined;
  image?: string | undefined;
  /** The record root, which holds the homes. Default: under the user's state folder. */
  root?: string | undefined;
  /** The watcher's own folder, for claims and the journal. Default: under the user's state folder. */
  state?: string | undefined;
  /** A config file, which lies beneath the other options. */
  config?: string | undefined;
  /** Whether what the work tree's project has saved about its sandbox applies, such as `hide`. Default true. */
  saved?: boolean | undefined;
  /** Gets progress and warnings, a line at a time. Default: they are dropped. */
  onNotice?: ((message: string) => void) | undefined;
  /** Any other setting. An unknown one is refused by name. */
  [setting: string]: unknown;
}

/** A watcher in this process. It keeps the process alive until it has finished. */
export interface Watcher extends AsyncDisposable {
  /** Absolute, and free of links. */
  readonly mailbox: string;
  readonly workspace: string;
  /** The code in `done`, or undefined after `close`. Rejects when the mailbox is deleted or taken over. */
  readonly finished: Promise<number | undefined>;
  /** Stops as on SIGTERM, and resolves once nothing but durable work is left running. Safe to call again. */
  close(): Promise<void>;
}

export interface LocalOptions {
  /** The work tree. Default: the current folder. */
  workspace?: string | undefined;
  /** Laid over the few variables that commands get from this process, such as `PATH`. `undefined` is left out. */
  env?: Readonly<Record<string, string | undefined>> | undefined;
  /** Further folders of this machine that file calls may reach. */
  fileRoots?: readonly string[] | undefined;
  /** Whether what the project has saved applies. A saved `hide` is then refused, since nothing is hidden here. Default true. */
  saved?: boolean | undefined;
}

/** Starts a watcher, and resolves once it is ready. A bad setting is a `PosternError` with code `invalid_config`. */
export async function startWatcher(options: WatcherOptions = {}): Promise<Watcher> {
  if (typeof options !== "object" || options === null) throw check.invalid("options", "must be an object");
  const { config, onNotice = debuglog("postern"), ...settings } = options;
  check.checkOptions({ config, onNotice }, { config: check.filled, onNotice: check.callback });
  const host = openHost(planFromOptions({ ...settings, config }, onNotice), { notice: onNotice });
  const { finished, stop } = await serveMailbox(host);
  const { places } = host;
  let running = true;
  const over = Promise.allSettled([finished]).then(() => {
    running = false;
  });
  async function close(): Promise<void> {
    if (running) stop();
    running = false;
    await over;
  }
  return { mailbox: places.mailbox, workspace: places.workspace, finished, close, [Symbol.asyncDispose]: close };
}

/** Gives the way to take it back. Many open environments are no leak, so Node is kept from warning of one. */
function atExit(listener: () => void): () => void {
  const allow = (more: number) =>
    process.setMaxListeners(process.getMaxListeners() && process.getMaxListeners() + more);
  allow(1).once("exit", listener);
  return () => void allow(-1).off("exit", listener);
}

/**
 * Opens an environment on this machine, with no isolation and nothing else to start. Its mailbox, home and journal are
 * in a temporary folder, which `close` removes.
 */
export async function openLocal(options: LocalOptions = {}): Promise<Sandbox> {
  check.checkOptions(options, {
    workspace: check.filled,
    env: check.processChecks.env,
    fileRoots: check.absolutePaths,
    saved: check.flag,
  });
  const { workspace = ".", fileRoots, saved } = options;
  const env = Object.fromEntries(Object.entries(options.env ?? {}).filter(([, value]) => value !== undefined));
  const folder = mkdtempSync(join(tmpdir(), "postern-local-"));
  const removal = { recursive: true, force: true, maxRetries: 3 };
  const removeNow = () => removeFolder(folder);
  const steps: (() => unknown)[] = [atExit(removeNow), () => rm(folder, removal).catch(removeNow)];
  let closing: Promise<void> | undefined;
  async function takeDown(): Promise<void> {
    for (const step of steps.reverse()) await step();
  }
  const close = () => (closing ??= takeDown());
  try {
    // Under root, commands run as the work tree's owner, who has to reach the home.
    chmodSync(folder, 0o711);
    const places = { mailbox: join(folder, "mailbox"), root: join(folder, "root"), state: join(folder, "state") };
    const watcher = await startWatcher({
      ...places,
      workspace,
      env,
      saved,
      runner: "local",
      warm: 0,
      localFileRoots: true,
    });
    steps.push(watcher.close);
    // The watcher dies with this process, so a lease could only end the sandbox of one that is paused or busy.
    const postern = await connect({ mailbox: watcher.mailbox, leaseMs: 2 ** 31 - 1 });
    steps.push(postern.close);
    const sandbox = await postern.open({ fileRoots });
    steps.push(sandbox.close);
    return Object.assign(sandbox, { close, [Symbol.asyncDispose]: close });
  } catch (error) {
    await close();
    throw error;
  }
}
