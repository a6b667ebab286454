import { createHash } from "node:crypto";
import * as fs from "node:fs";
import { join } from "node:path";
import { fateOf, forgetMailbox, ownIdentity } from "@postern/host";
import { codeOf, PosternError, quote } from "@postern/protocol";
import { realPath, userFolder } from "@postern/settings";
import { DAY_MS, isKnown, RECORD_VERSIONS, type RunRecord, type RunState, stateOf } from "./run-record.ts";

const RECORD = "run.json";
const REMOVAL = { recursive: true, force: true, maxRetries: 3 };

export const runsFolder = (): string => join(userFolder("STATE"), "runs");

/** Making this folder is what takes the name. It is short whatever the name, since the path of a socket has a limit. */
const pathOf = (name: string): string =>
  join(realPath(runsFolder()), createHash("sha256").update(name).digest("hex").slice(0, 10));

function makeFolder(name: string | undefined): string {
  fs.mkdirSync(runsFolder(), { recursive: true });
  // The "r" keeps a made-up name from being taken for a request's number.
  if (name === undefined) return fs.mkdtempSync(`${realPath(runsFolder())}/r`);
  fs.mkdirSync(pathOf(name), { mode: 0o700 });
  return pathOf(name);
}

/** The record, mailbox and egress folder of one `postern run`. */
export class RunFolder {
  readonly mailbox: string;
  readonly egress: string;
  readonly path: string;
  record: RunRecord | undefined;

  static create(facts: Omit<RunRecord, "version">): RunFolder {
    const { name } = facts;
    try {
      const folder = new RunFolder(makeFolder(name));
      const version = RECORD_VERSIONS[name === undefined ? "unnamed" : "named"];
      folder.update({ version, ...facts, process: ownIdentity(), startedAt: Date.now() });
      return folder;
    } catch (error) {
      if (name !== undefined && codeOf(error) === "EEXIST" && fs.existsSync(pathOf(name))) {
        const wayOut = `join it with \`postern attach ${name}\`, end it with \`postern stop ${name}\`, or choose another`;
        throw new PosternError("denied", `the name ${quote(name)} is in use: ${wayOut}`);
      }
      const message = `${quote(runsFolder())} cannot be written (${codeOf(error)}): set XDG_STATE_HOME to a folder that can`;
      throw new PosternError("invalid_config", message);
    }
  }

  /** It has no record if no run has that name. */
  static named(name: string): RunFolder {
    return new RunFolder(pathOf(name));
  }

  /** Those of all this user's runs, live or not. */
  static all(): RunFolder[] {
    const parent = realPath(runsFolder());
    return fs.existsSync(parent) ? fs.readdirSync(parent).map((name) => new RunFolder(join(parent, name))) : [];
  }

  constructor(path: string) {
    this.path = path;
    this.mailbox = join(path, "mailbox");
    this.egress = join(path, "egress");
    try {
      this.record = JSON.parse(fs.readFileSync(join(path, RECORD), "utf8"));
    } catch {
      // It is being made or removed just now.
    }
  }

  /** Only the process that owns the run may call this. */
  update(facts: Partial<RunRecord>): void {
    const file = join(this.path, RECORD);
    this.record = { ...(this.record as RunRecord), ...facts };
    fs.writeFileSync(`${file}.new`, JSON.stringify(this.record));
    fs.renameSync(`${file}.new`, file);
  }

  /** Undefined without a record that this Postern can read. */
  get state(): RunState | undefined {
    if (!this.record || !isKnown(this.record)) return undefined;
    const state = stateOf(this.record, () => this.#silentMs);
    // Its process may have ended in good order since the record was read.
    return state === "lost" && new RunFolder(this.path).record?.exit !== undefined ? "ended" : state;
  }

  /** Whether the run is gone from here. A new one may have taken its name, and with it this path. */
  get replaced(): boolean {
    return new RunFolder(this.path).record?.label !== this.record?.label;
  }

  /** Whether a day has passed with no beat in the mailbox. */
  get stale(): boolean {
    return this.#silentMs > DAY_MS;
  }

  /** Whether it may be cleared away unasked. Where its process cannot be asked, only long silence counts. */
  get abandoned(): boolean {
    if (!this.record) return this.stale;
    return this.state === "lost" && (fateOf(this.record.process) === "dead" || this.stale);
  }

  /** Makes a dead run this process's to clear away. Returns false when another has been quicker. */
  adopt(): boolean {
    if (!this.record) return true;
    if (this.replaced || new RunFolder(this.path).state !== "lost") return false;
    this.update({ process: ownIdentity(), adopted: true });
    return true;
  }

  /** Of the processes that ask this of one run, only the first gets true. */
  claimRemoval(): boolean {
    try {
      fs.writeFileSync(join(this.path, `removing-${this.record?.label}`), "", { flag: "wx" });
      return !this.replaced;
    } catch {
      return false;
    }
  }

  /** Leaves only what `attach` shows of a named run, and nothing of any other. */
  async close(exit: number): Promise<void> {
    if (!this.record?.lasting) return this.remove();
    forgetMailbox({ state: this.record.state, mailbox: this.mailbox });
    fs.rmSync(this.egress, REMOVAL);
    (await import("./named/scrub.ts")).scrubMailbox(this.mailbox, this.record.request);
    this.update({ exit });
  }

  /** The record goes last, so that a removal that is cut short is taken up again. */
  remove(): void {
    if (this.record) forgetMailbox({ state: this.record.state, mailbox: this.mailbox });
    for (const path of [this.mailbox, this.egress, this.path]) fs.rmSync(path, REMOVAL);
  }

  get #silentMs(): number {
    const times = [this.path, this.mailbox, join(this.mailbox, "host.json")].map(
      (path) => fs.statSync(path, { throwIfNoEntry: false })?.mtimeMs ?? 0,
    );
    return Date.now() - Math.max(...times);
  }
}
