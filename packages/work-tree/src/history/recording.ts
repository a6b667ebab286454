import { randomBytes } from "node:crypto";
import { debugFailure } from "@postern/protocol";
import { ownIdentity } from "@postern/system";
import { isInDependencies } from "../files/names.ts";
import { Side } from "../files/side.ts";
import type { ChangeLog } from "./change-log.ts";
import { described, extended, type History } from "./git-history.ts";
import { heldLines, heldRefsOf } from "./held-refs.ts";
import { closingLines, readerOf } from "./outcome.ts";
import type { RecordedRun, Records } from "./records.ts";

/** A request that takes this long is kept as an agent's run is. */
const LONG_MS = 30_000;

export type RunFacts = Omit<RecordedRun, "id" | "process" | "histories">;

/** The record of a run that is under way. */
export class Recording {
  readonly run: RecordedRun;
  readonly changes: ChangeLog;
  readonly records: Records;

  static begin(records: Records, facts: RunFacts): Recording {
    let id: string;
    do id = randomBytes(3).toString("hex");
    while (records.read(id));
    const run = { id, ...facts, process: ownIdentity(), histories: [] };
    records.save(run);
    return new Recording(records, run);
  }

  constructor(records: Records, run: RecordedRun) {
    this.run = run;
    this.records = records;
    this.changes = records.changesOf(run);
  }

  get id(): string {
    return this.run.id;
  }

  /** Whether nothing has come home, and no ref is held. */
  get isEmpty(): boolean {
    const { id, histories } = this.run;
    return this.changes.isEmpty && histories.length === 0 && heldRefsOf(this.records, id).length === 0;
  }

  /** Git's work is about to come home. Returns what to call if it does not. */
  note(more: History): () => void {
    const before = this.run.histories;
    const earlier = before.find(({ gitDir }) => gitDir === more.gitDir);
    const save = (histories: History[]) => this.records.save(Object.assign(this.run, { histories }));
    save([...before.filter((one) => one !== earlier), earlier ? extended(earlier, more) : more]);
    return () => save(before);
  }

  /** Stores the last version of each file, from the first of `trees` that still has it. Dependencies are only listed. */
  async end(trees: string[], killed = false): Promise<RecordedRun> {
    const { run, changes: log } = this;
    log.reload();
    const changes = log.all();
    for (const tree of trees) {
      using side = new Side(tree);
      for (const { path, after } of changes) {
        if (!after?.id || log.objects.has(after) || isInDependencies(path) || side.find(path)?.size !== after.size)
          continue;
        await log.objects.store(side, path).catch(debugFailure("storing a run's last version"));
      }
    }
    log.tidy();
    const count = (history: History) =>
      described(history).catch((error) => debugFailure("counting commits")(error) ?? history);
    run.histories = await Promise.all(run.histories.map(count));
    run.summary = [
      ...closingLines({ changes, histories: run.histories, read: readerOf(run.tree, [log]) }),
      ...heldRefsOf(this.records, run.id).flatMap(heldLines),
    ];
    if (run.kind === "request" && !killed && Date.now() - run.startedAt > LONG_MS) run.kind = "agent";
    this.records.save(Object.assign(run, { endedAt: Date.now(), killed }));
    return run;
  }
}
