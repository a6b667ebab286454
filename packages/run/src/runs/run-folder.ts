import { createHash, randomUUID } from "node:crypto";
import * as fs from "node:fs";
import { join } from "node:path";
import { forgetMailbox } from "@postern/host";
import { codeOf, debugFailure, PosternError, parseRequestFile, quote, tolerate } from "@postern/protocol";
import {
  fateOf,
  maskCommand,
  namesIn,
  ownIdentity,
  readStored,
  realPath,
  userFolder,
  writeStored,
} from "@postern/system";
import { DAY_MS, RUN_RECORD, type RunRecord, type RunState, stateOf } from "./run-record.ts";

const RECORD = "run.json";
const REMOVAL = { recursive: true, force: true, maxRetries: 3 };

export const runsFolder = (): string => join(userFolder("STATE"), "runs");

/** Having this folder is what takes the name. It is short whatever the name, since the path of a socket has a limit. */
const pathOf = (name: string): string =>
  join(realPath(runsFolder()), createHash("sha256").update(name).digest("hex").slice(0, 10));

/** A named run's folder appears with its record in it, so one that has none is damaged, and not just new. */
function takeName(draft: string, name: string): string {
  try {
    fs.renameSync(draft, pathOf(name));
    return pathOf(name);
  } catch (error) {
    fs.rmSync(draft, REMOVAL);
    tolerate("ENOTEMPTY", "EEXIST")(error);
    const wayOut = `join it with \`postern attach ${name}\`, end it with \`postern stop ${name}\`, or choose another`;
    throw new PosternError("denied", `the name ${quote(name)} is in use: ${wayOut}`);
  }
}

/** An ended run's output may lie there for weeks. What was typed, and the variables that were given, need not. */
function removeInput(mailbox: string, request: number | undefined): void {
  for (const entry of fs.existsSync(mailbox) ? fs.readdirSync(mailbox, { withFileTypes: true }) : []) {
    const [file, path] = [parseRequestFile(entry.name), join(mailbox, entry.name)];
    if (!entry.isFile() || (file?.part !== "json" && file?.part !== "in")) continue;
    const text = file.part === "json" && file.n === request ? fs.readFileSync(path, "utf8") : undefined;
    fs.rmSync(path, { force: true });
    try {
      const fields = text && JSON.parse(text);
      if (fields) fs.writeFileSync(path, JSON.stringify({ ...fields, env: undefined, argv: maskCommand(fields.argv) }));
    } catch (error) {
      debugFailure("keeping an ended run's request")(error);
    }
  }
}

/** The record, mailbox, sockets and egress folder of one `postern run`. */
export class RunFolder {
  readonly path: string;
  readonly mailbox: string;
  readonly egress: string;
  readonly socket: string;
  record: RunRecord | undefined;
  /** Why there is a record that cannot be read: it is damaged, or a newer Postern's. */
  readonly fault: unknown;

  static create(facts: Omit<RunRecord, "label">): RunFolder {
    const { name } = facts;
    try {
      fs.mkdirSync(runsFolder(), { recursive: true });
      // The "r" keeps a made-up name from being taken for a request's number.
      const draft = fs.mkdtempSync(`${realPath(runsFolder())}/r`);
      const record = { ...facts, label: randomUUID(), process: ownIdentity(), startedAt: Date.now() };
      writeStored(RUN_RECORD, join(draft, RECORD), record, { fsync: false });
      return new RunFolder(name === undefined ? draft : takeName(draft, name));
    } catch (error) {
      if (error instanceof PosternError) throw error;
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
    return namesIn(parent).map((name) => new RunFolder(join(parent, name)));
  }

  constructor(path: string) {
    this.path = path;
    this.mailbox = join(path, "mailbox");
    this.egress = join(path, "egress");
    this.socket = join(path, "control.sock");
    try {
      this.record = readStored(RUN_RECORD, join(path, RECORD));
    } catch (error) {
      this.fault = error;
    }
  }

  /** The same folder, with its record as it is now. */
  reread(): RunFolder {
    return new RunFolder(this.path);
  }

  /** Only the process that owns the run may call this. A folder that was deleted is not made again. */
  update(facts: Partial<RunRecord>): void {
    const { replaced } = this;
    this.record = { ...(this.record as RunRecord), ...facts };
    // Only a record that is to outlast its process is worth the wait for the disk.
    const fsync = this.record.lasting === true;
    if (!replaced) writeStored(RUN_RECORD, join(this.path, RECORD), this.record, { fsync });
  }

  /** Undefined without a record that this Postern can read. */
  get state(): RunState | undefined {
    const state = this.record && stateOf(this.record, () => this.#silentMs);
    // Its process may have ended in good order since the record was read.
    return state === "lost" && this.reread().record?.exit !== undefined ? "ended" : state;
  }

  /** Whether it is there with a record that is missing, empty or garbage, as after a power cut. */
  get damaged(): boolean {
    return !this.record && codeOf(this.fault) !== "newer_format" && fs.existsSync(this.path);
  }

  /** Whether the run is gone from here. A new one may have taken its name, and with it this path. */
  get replaced(): boolean {
    const now = this.reread();
    return now.record ? now.record.label !== this.record?.label : !now.damaged;
  }

  /** Whether a day has passed with no beat in the mailbox. */
  get stale(): boolean {
    return this.#silentMs > DAY_MS;
  }

  /** Whether it may be cleaned up unasked. Where its process cannot be asked, only long silence counts. */
  get abandoned(): boolean {
    if (!this.record) return this.damaged && this.stale;
    return this.state === "lost" && (fateOf(this.record.process) === "dead" || this.stale);
  }

  /** Makes a dead run this process's to clean up. Returns false when another has been quicker. */
  adopt(): boolean {
    if (this.replaced) return false;
    if (!this.record) return true;
    if (this.reread().state !== "lost") return false;
    this.update({ process: ownIdentity(), adopted: true });
    return true;
  }

  /** Of the processes that ask this of one run, only the first gets true. */
  claimRemoval(): boolean {
    try {
      fs.writeFileSync(join(this.path, `removing-${this.record?.label ?? "damaged"}`), "", { flag: "wx" });
      return !this.replaced;
    } catch (error) {
      return tolerate("EEXIST", "ENOENT")(error) ?? false;
    }
  }

  /** Leaves only what `attach` shows of a named run, and nothing of any other. */
  close(exit: number): void {
    if (!this.record?.lasting) this.remove();
    else if (!this.replaced) {
      forgetMailbox({ state: this.record.state, mailbox: this.mailbox });
      fs.rmSync(this.egress, REMOVAL);
      removeInput(this.mailbox, this.record.request);
      this.update({ exit });
    }
  }

  /** The record goes last, so that a removal that is cut short is taken up again. */
  remove(): void {
    if (this.replaced && fs.existsSync(this.path)) return;
    if (this.record) forgetMailbox({ state: this.record.state, mailbox: this.mailbox });
    for (const path of [this.mailbox, this.egress]) fs.rmSync(path, REMOVAL);
    // The name is given up in one step, or this removal could reach into the next run that takes it.
    const aside = `${this.path}-${randomUUID()}`;
    try {
      fs.renameSync(this.path, aside);
    } catch (error) {
      tolerate("ENOENT")(error);
    }
    fs.rmSync(aside, REMOVAL);
  }

  get #silentMs(): number {
    const times = [this.path, this.mailbox, join(this.mailbox, "host.json")].map(
      (path) => fs.statSync(path, { throwIfNoEntry: false })?.mtimeMs ?? 0,
    );
    return Date.now() - Math.max(...times);
  }
}
