import { watch } from "node:fs";
import {
  DONE_FILE,
  HOST_FILE,
  type HostInfo,
  PosternError,
  parseRequestFile,
  type RequestInput,
  type Result,
  requestFile,
  steadyMs,
} from "@postern/protocol";
import { type Folder, isShareFault, Notifier, readHostFile, type Subscribe } from "@postern/system";
import { Exchange } from "./exchange.ts";
import { type Extent, Follower, type OutputSink } from "./follower.ts";
import {
  awaitWatcher,
  BEAT_CHECK_MS,
  BeatMonitor,
  mailboxPath,
  type Needs,
  openMailbox,
  sessionChanged,
  waitsFor,
} from "./liveness.ts";
import { Sender } from "./sender.ts";

/** With the watcher's grace before KILL, a dead launcher's command is gone within 15 seconds. */
export const LEASE_MS = 10_000;

/** Not chokidar, since loading it would add to the time of every launch. */
const folderEvents: Subscribe = ({ name: path }, changed, failed) => {
  const watcher = watch(path, { persistent: false }, (_, name) => changed(name)).on("error", failed);
  return () => watcher.close();
};

/** The launcher's side of one mailbox. It keeps the process alive only while a request is being followed. */
export class Launcher {
  readonly folder: Folder;
  /** What `host.json` said at the last request. */
  host: HostInfo;
  /** No watcher is there, and durable requests wait for the next. */
  inGap = false;
  onGap = () => {};
  /** Is told once of each request that has to wait for its turn, and what for. */
  onWait: ((message: string) => void) | undefined;
  readonly #notifier: Notifier;
  readonly #exchanges = new Map<number, Exchange>();
  /** Each with the session that it was started in, and whether its request outlives a watcher. */
  readonly #followers = new Map<Follower, { session: string; durable: boolean }>();
  /** The requests that have been neither seen to start, nor reported as waiting. */
  readonly #unstarted = new Map<number, Needs>();
  #read: { stamp?: string | undefined; host?: HostInfo | undefined } = {};
  #beat = new BeatMonitor();
  #beatCheckedAt = 0;
  #next = 0;
  #closed = false;

  /** Rejects with `no_watcher` after a few seconds when nobody serves the mailbox. */
  static async open(mailbox?: string): Promise<Launcher> {
    const folder = await openMailbox(mailboxPath(mailbox));
    try {
      return new Launcher(folder, await awaitWatcher(folder));
    } catch (error) {
      folder.close();
      throw error;
    }
  }

  private constructor(folder: Folder, host: HostInfo) {
    this.folder = folder;
    this.host = host;
    this.#notifier = new Notifier(folder, {
      subscribe: folderEvents,
      oneOfMany: true,
      changed: (name) => this.#changed(name),
      look: (blind) => this.#look(blind),
    });
    this.#notifier.hold(false);
  }

  /** Publishes a request. `stdin`, if given, is its whole input, and is in place before the watcher looks. */
  async submit(request: RequestInput, stdin?: Uint8Array): Promise<Exchange> {
    const { folder } = this;
    const host = this.#closed ? undefined : (this.#servingHost(request.durable) ?? (await awaitWatcher(folder)));
    if (!host || this.#closed) throw closed();
    if (host.session !== this.host.session) this.#next = 0;
    this.host = host;
    // `next` is up to a second old, so this launcher's own count may be ahead of it, though never by far.
    const sender = new Sender(folder, this.#next > host.next && this.#next - host.next < 1e6 ? this.#next : host.next);
    const { n } = sender;
    this.#next = n + 1;
    const exchange = new Exchange({
      folder,
      sender,
      leaseMs: request.leaseMs,
      progress: "progress" in request && request.progress === true,
      hasEnv: "env" in request && Object.keys(request.env ?? {}).length > 0,
      follow: (sink) => this.follow(n, sink, { durable: request.durable }, host.session),
      expectNews: () => this.#notifier.expectNews(),
      onClose: () => this.#exchanges.delete(n) && this.#unstarted.delete(n),
    });
    this.#exchanges.set(n, exchange);
    if (this.onWait) this.#unstarted.set(n, request as Needs);
    try {
      if (stdin?.length) sender.write(stdin);
      if (stdin) exchange.endInput();
      sender.publish(request);
    } catch (error) {
      exchange.close();
      for (const part of ["in", "ctl"] as const) folder.remove(requestFile(n, part));
      throw error;
    }
    return exchange;
  }

  /** Reads any request's output, and its result. The files stay. */
  async follow(
    n: number,
    sink: OutputSink,
    { durable = false, ...extent }: Extent & { durable?: boolean | undefined } = {},
    session = this.host.session,
  ): Promise<Result> {
    const follower = new Follower(this.folder, n, extent);
    if (this.#followers.size === 0) this.#beat = new BeatMonitor();
    this.#followers.set(follower, { session, durable });
    this.#notifier.hold(true);
    this.#notifier.expectNews();
    try {
      const result = await follower.read(sink);
      if ((this.#readHost()?.session ?? session) !== session) throw sessionChanged();
      return result;
    } catch (error) {
      throw this.#closed ? closed() : error;
    } finally {
      this.#followers.delete(follower);
      this.#notifier.hold(this.#followers.size > 0);
    }
  }

  /** Aborts the requests that are still out, and rejects whoever waits for them. Safe to call again. */
  close(): void {
    this.#closed = true;
    for (const exchange of this.#exchanges.values()) exchange.abandon();
    for (const follower of this.#followers.keys()) follower.fail(closed());
    this.#notifier.close();
    this.folder.close();
  }

  /** What `host.json` says now. It is replaced only once a second, so on a local disk most calls read nothing. */
  #readHost(): HostInfo | undefined {
    const stats = this.#notifier.hearsEvents ? this.folder.stat(HOST_FILE) : undefined;
    const stamp = stats && `${stats.ino} ${stats.size} ${stats.ctimeMs}`;
    if (!stamp || stamp !== this.#read.stamp || !this.#read.host)
      this.#read = { stamp, host: readHostFile(this.folder) };
    return this.#read.host;
  }

  /** `host.json` while the same watcher takes requests. For a durable one, also between two watchers of the session. */
  #servingHost(durable: boolean | undefined): HostInfo | undefined {
    const host = this.#readHost();
    const serves = durable || (host?.state === "ready" && host.instance === this.host.instance);
    return serves && host?.session === this.host.session && !this.folder.stat(DONE_FILE) ? host : undefined;
  }

  #changed(name: string): boolean {
    const file = parseRequestFile(name);
    if (!file || ["json", "in", "ctl", "summary", "result"].includes(file.part)) return false;
    if (file.part === "progress") return this.#exchanges.get(file.n)?.look(false) ?? false;
    const woken = [...this.#followers.keys()].filter(({ n }) => n === file.n);
    for (const follower of woken) follower.wake();
    return woken.length > 0;
  }

  #look(blind: boolean): boolean {
    if (this.#followers.size === 0 && this.#exchanges.size === 0) return false;
    try {
      this.#checkBeat();
      return [...this.#exchanges.values(), ...this.#followers.keys()].filter((one) => one.look(blind)).length > 0;
    } catch (error) {
      // A fault that lasts also hides the beat, which ends the wait.
      if (!isShareFault(error)) for (const follower of this.#followers.keys()) follower.fail(error);
      return false;
    }
  }

  #reportWaits(host: HostInfo): void {
    for (const [n, needs] of this.#unstarted) {
      // The watcher had not read it yet.
      if (n >= host.next) continue;
      const what = waitsFor(needs, host);
      if (what && !this.folder.stat(requestFile(n, "out"))) this.onWait?.(`request ${n} waits for ${what}`);
      this.#unstarted.delete(n);
    }
  }

  #checkBeat(): void {
    const now = steadyMs();
    if (now - this.#beatCheckedAt < BEAT_CHECK_MS) return;
    // Keeps the pace whatever the notifier's, but never catches up in a burst.
    this.#beatCheckedAt = Math.max(this.#beatCheckedAt + BEAT_CHECK_MS, now - BEAT_CHECK_MS / 2);
    const host = readHostFile(this.folder);
    if (host?.waits) this.#reportWaits(host);
    const silence = this.#beat.check(this.folder, host);
    const wasInGap = this.inGap;
    this.inGap = silence !== undefined && this.#beat.mayResume(this.folder, host);
    if (this.inGap && !wasInGap) this.onGap();
    for (const [follower, { session, durable }] of this.#followers) {
      if (host && host.session !== session) follower.fail(sessionChanged());
      else if (silence && !(durable && this.inGap) && (!host || !follower.exited)) follower.fail(silence);
    }
  }
}

const closed = () => new PosternError("aborted", "the connection to the mailbox was closed");
