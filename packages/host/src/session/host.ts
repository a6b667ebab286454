import { setMaxListeners } from "node:events";
import { setImmediate, setTimeout } from "node:timers/promises";
import { debugFailure, messageOf, type OpenRequest, PosternError, quote } from "@postern/protocol";
import {
  type Limits,
  limitsOf,
  type Owner,
  ownerOf,
  type Places,
  type Profile,
  pickProfile,
  preparePlaces,
  proxyIsInMailbox,
  resolveProfiles,
  type Settings,
} from "@postern/settings";
import { isWithin, markWritable, realPath, userFolder } from "@postern/system";
import type { SandboxKind } from "../policy/specification.ts";
import { DEFAULT_HOME, Homes, handOverRoot } from "../record/homes.ts";
import { TemporaryFolders } from "../record/temporary-folders.ts";
import type { CreateRunner, Runner } from "../runners/runner.ts";
import { BUNDLE_DIR } from "../runtime/installation.ts";
import { userPreferences } from "../runtime/preferences.ts";
import { provideSystemFiles } from "../runtime/system-files.ts";
import { ProxyAccess } from "../sandboxes/proxy-access.ts";
import { SandboxRegistry } from "../sandboxes/registry.ts";
import type { SandboxRecord } from "../sandboxes/sandbox.ts";
import { Specifier } from "../sandboxes/specifier.ts";
import { type WorkTreeOptions, WorkTrees } from "../work-tree/work-trees.ts";

// Each runner's client library is loaded only when that runner is chosen.
const LOADERS: Record<Settings["runner"], () => Promise<{ createRunner: CreateRunner }>> = {
  docker: () => import("../runners/docker/docker-runner.ts"),
  kubernetes: () => import("../runners/kubernetes/kubernetes-runner.ts"),
  native: () => import("../runners/native/native-runner.ts"),
  local: () => import("../runners/local-runner.ts"),
};

/** How often the engine is asked whether it answers. A runner that can tell sooner calls `engineChanged`. */
const CHECK_EVERY_MS = 15_000;
/** The longest that other work waits for the calls that start a sandbox. */
const UNDER_WAY_MS = 80;

export interface HostOptions extends WorkTreeOptions {
  /** Gets progress and warnings, a line at a time. */
  notice(message: string): void;
  /** Ends a start that is still pulling, building or checking. */
  signal?: AbortSignal | undefined;
}

/** All that a sandbox or a launcher can write. A run's own mailbox and proxy are in the user's state folder. */
const writableByOthers = ({ workspace, root, mailbox, egress }: Places, profiles: Profile[]): string[] => [
  workspace,
  root,
  ...[mailbox, egress].flatMap((path) => (path && !isWithin(realPath(userFolder("STATE")), path) ? path : [])),
  ...profiles.flatMap((profile) => profile.workspace ?? []),
  ...profiles.flatMap(({ mounts }) => mounts).flatMap(({ source, readOnly }) => (readOnly ? [] : source)),
];

/** A machine's folders, policy and engine, from which sandboxes come. It knows nothing of requests. */
export class Host {
  readonly settings: Settings;
  readonly places: Places;
  readonly profiles: Map<string, Profile>;
  readonly limits: Limits;
  readonly owner: Owner;
  readonly notice: (message: string) => void;
  readonly proxy: ProxyAccess;
  /** Why no sandbox can start now, if so, for `host.json`. */
  fault: string | undefined;
  readonly #closing = new AbortController();
  readonly #signal: AbortSignal | undefined;
  readonly #workTreeOptions: WorkTreeOptions;
  #started: Promise<SandboxRegistry> | undefined;
  #runner: Runner | undefined;
  #workTrees: WorkTrees | undefined;
  #temporary: TemporaryFolders | undefined;
  #checking: NodeJS.Timeout | undefined;
  #checks = 0;
  #closed: Promise<void> | undefined;

  constructor(settings: Settings, { notice, signal, ...workTree }: HostOptions) {
    if (process.platform === "win32") {
      throw new PosternError("unsupported", "a watcher does not run on Windows itself: install Postern inside WSL 2");
    }
    this.settings = settings;
    this.notice = notice;
    this.places = preparePlaces(settings);
    this.profiles = resolveProfiles(settings, this.places);
    markWritable(...writableByOthers(this.places, [...this.profiles.values()]));
    this.limits = limitsOf(settings);
    this.owner = ownerOf(this.places.workspace);
    this.proxy = new ProxyAccess(this.places.egress);
    this.#signal = signal;
    this.#workTreeOptions = workTree;
    setMaxListeners(0, this.#closing.signal);
  }

  /** There once `start` has reached the engine. */
  get runner(): Runner | undefined {
    return this.#runner;
  }

  /** Loading and scanning block this thread, so they wait here for the calls that start the first sandbox to go out. */
  readonly underWay = async (): Promise<void> => {
    await Promise.race([this.#runner?.underWay, setTimeout(UNDER_WAY_MS)]);
    await setImmediate();
  };

  /** The kind of sandbox that a request asks for. Throws `denied` for what the host does not have. */
  kindOf(
    request: Pick<Partial<OpenRequest>, "profile" | "home" | "temporaryHome" | "durable" | "branch">,
  ): SandboxKind {
    const { home = DEFAULT_HOME, durable, branch } = request;
    const profile = pickProfile(this.profiles, request.profile);
    if (branch !== undefined && profile.workspace === null) {
      throw new PosternError("denied", `profile ${quote(profile.name)} has an empty work tree: leave the branch out`);
    }
    return {
      profile,
      home: request.temporaryHome || profile.temporaryHome ? null : home,
      ...(durable && { durable }),
      ...(branch !== undefined && { branch }),
    };
  }

  /**
   * Reaches the engine, removes what carries `label` and is not `spared`, and fetches the images. Only the owner of the label may call
   * this, so a watcher does once it holds its mailbox. Later calls give the same sandboxes.
   */
  start(label: string, spared: SandboxRecord[] = []): Promise<SandboxRegistry> {
    const giveUp = () => this.#abort();
    if (!this.#started) this.#signal?.addEventListener("abort", giveUp);
    this.#started ??= this.#start(label, spared).finally(() => this.#signal?.removeEventListener("abort", giveUp));
    return this.#started;
  }

  /** Resolves once none of its sandboxes runs. Safe to call again. */
  close(): Promise<void> {
    this.#closed ??= this.#close();
    return this.#closed;
  }

  #abort(): void {
    this.#closing.abort(new PosternError("interrupted", "the watcher is stopping"));
  }

  readonly #checkEngine = async (): Promise<void> => {
    if (this.#closing.signal.aborted) return;
    const check = ++this.#checks;
    const fault = await this.#runner?.ping?.().then(() => undefined, messageOf);
    if (check === this.#checks) this.fault = fault;
  };

  async #start(label: string, spared: SandboxRecord[]): Promise<SandboxRegistry> {
    const { settings, places, owner, proxy, notice } = this;
    const closing = this.#closing.signal;
    if (this.#signal?.aborted) this.#abort();
    closing.throwIfAborted();
    const profiles = [...this.profiles.values()];
    const { createRunner } = await LOADERS[settings.runner]();
    const context = { settings, places, owner, profiles, label, closing, notice, engineChanged: this.#checkEngine };
    const reached = createRunner({ ...context, spared: spared.map(({ handle }) => handle) }).then((runner) => {
      this.#runner = runner;
      return runner;
    });
    reached.catch(debugFailure("reaching the engine"));
    const workTrees = await this.#openWorkTrees(profiles).catch(async (error) => {
      this.#abort();
      await Promise.allSettled([reached]);
      throw error;
    });
    const runner = await reached;
    if (runner.ping) this.#checking = setInterval(this.#checkEngine, CHECK_EVERY_MS).unref();
    for (const [profile, image] of runner.images ?? []) profile.image = image;

    const { user, files } = runner;
    const preferences = userPreferences(process.env);
    const systemFiles = files ? provideSystemFiles(files, user, preferences.TZ, profiles) : undefined;
    const proxyLinkFolder =
      systemFiles && proxyIsInMailbox(settings) ? proxy.useMailbox(places.mailbox, systemFiles.folder) : undefined;
    const facts = {
      user,
      systemFiles,
      preferences,
      umask: process.umask(),
      proxyLinkFolder,
      workspace: places.workspace,
      egress: places.egress,
    };
    const temporary = new TemporaryFolders(places.root, label, owner);
    this.#temporary = temporary;
    const homes = new Homes(places.root, owner, this.limits.homes);
    const specifier = new Specifier({ facts, owner, workTrees, homes, temporary });
    await runner.verify?.((await specifier.blueprint(this.kindOf({}), "trial")).spec);
    await temporary.removeAll(spared.map(({ sandbox }) => sandbox.id));
    closing.throwIfAborted();
    return new SandboxRegistry({ runner, specifier, workTrees, temporary, proxy, settings, notice });
  }

  async #openWorkTrees(profiles: Profile[]): Promise<WorkTrees> {
    const { settings, places, owner, notice } = this;
    // Loading their code blocks this thread, so the engine's first calls go out before it.
    await setImmediate();
    const parts = { settings, places, owner, notice, profiles, bundle: BUNDLE_DIR, underWay: this.underWay };
    this.#workTrees = new WorkTrees({ ...this.#workTreeOptions, ...parts });
    await this.#workTrees.open();
    return this.#workTrees;
  }

  async #close(): Promise<void> {
    this.#abort();
    const sandboxes = await this.#started?.catch(debugFailure("starting the host"));
    clearInterval(this.#checking);
    await sandboxes?.close();
    await Promise.all([this.#workTrees?.close(), this.#runner?.close()]);
    this.#temporary?.removeIfEmpty();
    const failure = await handOverRoot(this.places.root, this.owner);
    if (failure) this.notice(`some of ${quote(this.places.root)} still belongs to root: ${failure}`);
  }
}

/** Checks the settings against the disk, and makes the missing folders. Throws `invalid_config`. */
export const openHost = (settings: Settings, options: HostOptions): Host => new Host(settings, options);
