import { existsSync } from "node:fs";
import { join } from "node:path";
import { debugFailure } from "@postern/protocol";
import { projectRoot } from "@postern/settings";
import { fateOf, writeWhole } from "@postern/system";
import { lastUseOf } from "./branches/checkouts.ts";
import { type About, readAbout, readOpenRecord } from "./copies/about.ts";
import { listCopies } from "./copies/copies.ts";
import { Recording } from "./history/recording.ts";
import { type RecordedRun, Records } from "./history/records.ts";
import { historySince, listChanges } from "./history/snapshots.ts";
import { WorkTree } from "./work-tree.ts";

/** Brings home what killed runs left under the record root that has this copy or checkout. */
async function finishUnder(
  folder: string,
  about: Pick<About, "workspace" | "workPath" | "owner"> | undefined,
  notice: (message: string) => void,
): Promise<void> {
  if (!about || !existsSync(about.workspace)) return;
  const { workspace, workPath, owner } = about;
  const place = { workspace, workPath, owner, root: join(folder, "../../..") };
  const tree = new WorkTree({ ...place, shared: false, protectGit: true, orphanMs: 0, mostCheckouts: 0, notice });
  await tree.open().finally(() => tree.close());
}

/** Lists the changes of a record of format 1, once. One that was killed ends here. */
export async function upgrade(records: Records, run: RecordedRun): Promise<void> {
  const { snapshots, id, tree } = run;
  const log = records.changesOf(run);
  if (!snapshots || (run.endedAt ? existsSync(join(log.folder, "listed")) : fateOf(run.process) === "alive")) return;
  await listChanges(snapshots, tree, log);
  log.close();
  writeWhole(join(log.folder, "listed"), "");
  if (run.endedAt) return;
  const histories = await historySince(snapshots, `${records.folderOf(id)}.index`);
  records.save({ ...run, histories, endedAt: Date.now(), killed: true });
}

/** Finishes the work of a work tree's runs whose process died, and ends their records. */
export async function finishKilledRuns(
  workspace: string,
  notice: (message: string) => void,
  root = projectRoot(workspace),
): Promise<void> {
  const records = Records.of(workspace);
  // A run that was killed before anything had come home has no record yet.
  for (const { path, ...copy } of listCopies(root)) {
    if (copy.workspace !== workspace || !copy.unfinished || copy.inUse) continue;
    await finishUnder(path, readAbout(path), notice).catch(debugFailure("finishing a killed run"));
  }
  const open = () => records.runs().filter(({ endedAt, process }) => !endedAt && fateOf(process) !== "alive");
  const aboutOf = ({ copy, checkout }: RecordedRun) =>
    copy ? readAbout(copy) : checkout ? lastUseOf(checkout) : undefined;
  const openIn = ({ copy, checkout = "" }: RecordedRun) => (copy ? readOpenRecord(copy) : lastUseOf(checkout)?.record);
  for (const [folder, run] of new Map(open().map((run) => [run.copy ?? run.checkout, run]))) {
    if (folder) await finishUnder(folder, aboutOf(run), notice).catch(debugFailure("finishing a killed run"));
  }
  for (const run of open()) {
    if (run.snapshots) await upgrade(records, run).catch(debugFailure("ending a killed run's record"));
    else if ((run.copy ?? run.checkout) ? openIn(run) !== run.id : fateOf(run.process) === "dead") {
      await new Recording(records, run).end([run.tree], true);
    }
  }
}
