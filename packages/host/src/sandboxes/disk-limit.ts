import { statfsSync, statSync } from "node:fs";
import { debugFailure, PosternError, quote, type Writes } from "@postern/protocol";
import { isWithin } from "@postern/system";
import { changedBytes } from "./disk-growth.ts";
import type { Sandbox } from "./sandbox.ts";
import type { Services } from "./services.ts";

const MiB = 1024 * 1024;
/** Below this, or a quarter of a small disk, whoever halves the free space is stopped. */
const RESERVE_BYTES = 2048 * MiB;
/** On a disk that was all but full, less than this is ordinary work. */
const LEAST_LOSS_BYTES = 16 * MiB;
/** The next look comes before a disk of this speed could pass a limit. */
const FASTEST_BYTES_A_MS = 4 * MiB;
const LOOK_MS = { soonest: 50, latest: 1000 };
/** Halvings in a row after which one sign against a sandbox is enough. */
const MOST_DOUBTS = 3;
const NOTHING: Writes = { allBytes: 0, deviceBytes: 0 };

interface Space {
  /** In bytes, or less where the inodes would run out first. */
  free: number;
  reserve: number;
  bytesPerInode: number;
}

function spaceAt(path: string): Space {
  const { bsize, blocks, bavail, files, ffree } = statfsSync(path);
  const bytesPerInode = files > 0 ? (blocks * bsize) / files : 0;
  const free = Math.min(bavail * bsize, files > 0 ? ffree * bytesPerInode : Number.POSITIVE_INFINITY);
  return { free, reserve: Math.min(RESERVE_BYTES, (blocks * bsize) / 4), bytesPerInode };
}

const inMiB = (bytes: number): string => `${Math.round(bytes / MiB)} MiB`;

/** A disk by a folder on it, and the sandbox's folders whose changes take room there. */
interface Disk {
  path: string;
  places: string[];
  /** What its services hold. They count for each disk, since the engine does not say which is its own. */
  services?: Pick<Services, "diskBytes"> | undefined;
}

/**
 * One sandbox's use of one disk. Free space is cheap to read but shows everyone's writes, so a fall only raises the
 * question. Two signs answer it: the sandbox's processes have written that much, and its folders have changed by it.
 */
class DiskUse {
  readonly #sandbox: Sandbox;
  readonly #disk: Disk;
  readonly #startedAt: number;
  readonly #limit: number;
  /** The most that has been free since the limit was last checked. */
  #peak: number;
  /** The sandbox cannot have passed its limit before the free space is this far below the peak. */
  #safeLoss: number;
  /** When the free space had last halved. */
  #mark: { free: number; at: number; writes: Writes | undefined };
  #doubts = 0;
  /** What its services held when the reserve was last at stake. */
  #ofServices = 0;

  constructor(sandbox: Sandbox, disk: Disk, since: number) {
    this.#sandbox = sandbox;
    this.#disk = disk;
    this.#startedAt = since;
    this.#limit = sandbox.kind.profile.limits.diskBytes ?? Number.POSITIVE_INFINITY;
    this.#safeLoss = this.#limit;
    this.#peak = spaceAt(disk.path).free;
    this.#mark = { free: this.#peak, at: since, writes: NOTHING };
  }

  /** Gives how many bytes can be written before the next look is due. Throws `disk_limit`. */
  async look(sandboxes: number): Promise<number> {
    const space = spaceAt(this.#disk.path);
    this.#peak = Math.max(this.#peak, space.free);
    this.#mark.free = Math.max(this.#mark.free, space.free);
    if (this.#peak - space.free > this.#safeLoss) await this.#checkLimit(space);
    const halved = () => this.#mark.free - Math.max(this.#mark.free / 2, LEAST_LOSS_BYTES);
    if (space.free < halved()) await this.#checkReserve(space, sandboxes);
    const toHalving = halved() > 0 ? space.free - halved() : Number.POSITIVE_INFINITY;
    return Math.min(toHalving, this.#safeLoss - (this.#peak - space.free));
  }

  async #checkLimit(space: Space): Promise<void> {
    const written = (await this.#sandbox.link.writes())?.allBytes ?? Number.POSITIVE_INFINITY;
    const ofServices = (await this.#disk.services?.diskBytes()) ?? 0;
    const room = this.#limit - ofServices;
    const added = ofServices + (written > room ? await this.#changed(space, this.#startedAt, room + 1) : written);
    this.#peak = space.free;
    this.#safeLoss = Math.max(this.#limit - added, this.#limit / 8);
    if (added <= this.#limit) return;
    const fault = `the sandbox was stopped at limits.diskBytes (${this.#limit}), for what it wrote to ${this.#name}`;
    throw new PosternError("disk_limit", `${fault}: raise it, or write less`);
  }

  async #checkReserve(space: Space, sandboxes: number): Promise<void> {
    const before = this.#mark;
    const writes = await this.#sandbox.link.writes();
    this.#mark = { free: space.free, at: Date.now(), writes };
    if (space.free >= space.reserve) {
      this.#doubts = 0;
      return;
    }
    // Of several sandboxes that fill a disk together, one has at least twice this share.
    const share = (before.free - space.free) / (2 * sandboxes);
    const wrote = (kind: keyof Writes) => writes && writes[kind] - (before.writes?.[kind] ?? 0) >= share;
    const grew = (await this.#changed(space, before.at, share)) >= share;
    // Each sign can miss a writer: the first one that calls `fallocate`, and the second one that deletes its open file.
    this.#doubts = grew || wrote("deviceBytes") ? this.#doubts + 1 : 0;
    const held = this.#ofServices;
    this.#ofServices = (await this.#disk.services?.diskBytes()) ?? 0;
    const isProven = (grew && wrote("allBytes") !== false) || this.#ofServices - held >= share;
    if (!isProven && this.#doubts < MOST_DOUBTS) return;
    const fault = `the sandbox was stopped at limits.diskBytes: it was filling ${this.#name}, which had ${inMiB(space.free)} left`;
    throw new PosternError("disk_limit", `${fault}: free some space, or let it use the rest with --limit diskBytes=0`);
  }

  get #name(): string {
    return `the disk of ${quote(this.#disk.path)}`;
  }

  #changed({ bytesPerInode }: Space, since: number, enoughBytes: number): Promise<number> {
    return changedBytes({ places: this.#disk.places, since, enoughBytes, leastBytes: bytesPerInode });
  }
}

/** The disks that a sandbox can fill. The last mounts come first, so the work tree precedes the home. */
function disksOf({ spec, git }: Sandbox, workspace: string): Disk[] {
  const sources = [...new Set(spec.mounts.flatMap(({ source, readOnly }) => (readOnly ? [] : source)))].reverse();
  const disks = new Map<number, Disk>();
  function add(path: string, place: string): void {
    const device = statSync(path, { throwIfNoEntry: false })?.dev;
    if (device === undefined) return;
    const disk = disks.get(device) ?? { path, places: [] };
    if (!disk.places.includes(place)) disk.places.push(place);
    disks.set(device, disk);
  }
  for (const source of sources) {
    if (!sources.some((other) => other !== source && isWithin(other, source))) add(source, source);
  }
  // What it writes in its copy comes home to the user's disk.
  if (git?.copy && sources.includes(git.tree)) add(workspace, git.tree);
  return [...disks.values()];
}

/** Stops a working sandbox that passes `limits.diskBytes`, or is about to fill a disk. */
export class DiskLimit {
  readonly #stop: (sandbox: Sandbox, reason: PosternError) => void;
  readonly #timers = new Map<Sandbox, NodeJS.Timeout[]>();

  constructor(stop: (sandbox: Sandbox, reason: PosternError) => void) {
    this.#stop = stop;
  }

  /** `workspace` is the user's own folder, and `since` is when it began to work. */
  add(sandbox: Sandbox, workspace: string, services: Disk["services"], since = Date.now()): void {
    if (sandbox.kind.profile.limits.diskBytes === 0) return;
    const uses = disksOf(sandbox, workspace).map((disk) => new DiskUse(sandbox, { ...disk, services }, since));
    this.#timers.set(sandbox, []);
    for (const [index, use] of uses.entries()) this.#lookAfter(LOOK_MS.soonest, sandbox, use, index);
  }

  delete(sandbox: Sandbox): void {
    for (const timer of this.#timers.get(sandbox) ?? []) clearTimeout(timer);
    this.#timers.delete(sandbox);
  }

  #lookAfter(ms: number, sandbox: Sandbox, use: DiskUse, index: number): void {
    const timers = this.#timers.get(sandbox);
    if (!timers) return;
    const again = (roomBytes = Number.POSITIVE_INFINITY) => {
      const next = Math.min(LOOK_MS.latest, Math.max(LOOK_MS.soonest, roomBytes / FASTEST_BYTES_A_MS));
      this.#lookAfter(next, sandbox, use, index);
    };
    const failed = (error: unknown) =>
      error instanceof PosternError ? this.#stop(sandbox, error) : again(debugFailure("looking at a disk")(error));
    timers[index] = setTimeout(() => use.look(this.#timers.size).then(again, failed), ms).unref();
  }
}
