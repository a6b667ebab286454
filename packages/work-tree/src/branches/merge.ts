import { readFileSync, rmSync, statSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { PosternError, printable, quote, shellLine, tolerate } from "@postern/protocol";
import { contentOf } from "../files/content.ts";
import { type Entry, plainEntry } from "../files/entry.ts";
import { isRace, Side } from "../files/side.ts";
import { childOf, foldersOf, isUnder, type TreePath, textOf } from "../files/tree-path.ts";
import { type Given, gitModeOf, isBlob, rawDiff } from "../git/blobs.ts";
import { Git, objectionOf } from "../git/git.ts";
import { GitFiles } from "../git/git-files.ts";
import {
  type Entries,
  type IndexChange,
  indexChanges,
  pathsIn,
  readEntries,
  rowsIn,
  setUnchangedEntries,
} from "../git/index-entries.ts";
import { readHead } from "../git/sync/host-refs.ts";
import { underWayIn } from "../git/sync/operation.ts";
import { namedBy } from "../git/sync/ref-plan.ts";
import { applyFiles, applyRefs, asOneRun, unmasked } from "../history/apply.ts";
import { type Change, FOLDER, inTreeOrder, isSame } from "../history/change-log.ts";
import { isRef } from "../history/git-history.ts";
import { readerOf, riskLines } from "../history/outcome.ts";
import { MOST_TEXT_BYTES } from "../history/patch.ts";
import type { Recording } from "../history/recording.ts";
import type { Records } from "../history/records.ts";
import { report } from "../history/undo.ts";
import { counted, placeOf, type Report, shown, some } from "../history/wording.ts";
import type { BranchWork, Differing } from "./work.ts";

const EXECUTABLE = 0o111;

const isFile = (entry: Entry | undefined): entry is Entry => entry !== undefined && entry.kind !== "folder";

/** One merge of a branch's work into the user's tree, on the record. */
class Merge {
  readonly #work: BranchWork;
  readonly #recording: Recording;
  /** As the user runs it, with their filters and merge drivers, but no hooks: the merge may have brought those. */
  readonly #git: Git;
  readonly #user: Side;
  readonly #report: Report = { lines: [], refusals: [] };

  constructor(work: BranchWork, recording: Recording, user: Side) {
    const { gitDir, top } = work;
    this.#work = work;
    this.#recording = recording;
    this.#git = new Git({ gitDir, workTree: top, userConfig: true, asUser: true, owner: statSync(gitDir) });
    this.#user = user;
  }

  async run(paths: TreePath[]): Promise<Report> {
    const work = this.#work;
    const tip = await work.tip();
    const base = await work.base(tip);
    if (paths.length > 0) {
      const start = base && (await work.sharedWith("HEAD", base));
      const chosen = paths.map((path) => (path ? childOf(work.prefix, path) : work.prefix));
      const all = [...(await work.differingFrom(start))];
      await this.#files(new Map(all.filter(([path]) => chosen.some((one) => isUnder(one, path)))), start);
      return this.#report;
    }
    const [uncommitted, commit] = [await work.differingFrom(base), tip ?? base];
    if (commit) await this.#commits(commit);
    if (this.#report.refusals.length === 0) await this.#files(uncommitted, base);
    else if (uncommitted.size > 0) {
      const again = shellLine(["postern", "apply", "--run", work.checkout.branch]);
      this.#report.refusals.push(`its uncommitted work has not come yet: after that, run ${printable(again)} again`);
    }
    return this.#report;
  }

  /** `git merge` does this part. What it may touch is stored first. */
  async #commits(tip: string): Promise<void> {
    const [git, { gitDir, checkout }, { changes: log }] = [this.#git, this.#work, this.#recording];
    const start = await this.#work.sharedWith("HEAD", tip);
    if (start === tip) return;
    const [position, was, index, changed, moved] = await Promise.all([
      readHead(git).then(namedBy),
      git.text(["rev-parse", "HEAD"]),
      readEntries(git),
      start ? rawDiff(git, ["diff-tree", start, tip]) : [],
      start ? git.records(["diff-tree", "-r", "-z", "-M", "--diff-filter=R", "--name-only", start, "HEAD"]) : [],
    ]);
    const files = [...changed.map(({ path }) => path), ...moved];
    const befores = new Map<TreePath, Entry | undefined>();
    for (const path of [...foldersOf(files), ...files].sort()) befores.set(path, await this.#stored(this.#user, path));
    this.#user[Symbol.dispose]();
    const written = changed.flatMap(({ path, after }) => (isBlob(after) ? path : []));
    const untracked = await this.#untrackedAt(written, befores, index);
    if (untracked.length > 0) {
      const fault = `it would overwrite your ${some(untracked.map(shown))}, which git does not track`;
      this.#report.refusals.push(`${printable(checkout.branch)} was not merged, since ${fault}: move that away first`);
      return;
    }

    // The name is for the commit's message and the conflicts' markers.
    const isNamed = (await git.text(["rev-parse", "-q", "--verify", checkout.branch], { accept: [1] })) === tip;
    const flags = ["--quiet", "--no-edit", "--no-autostash"];
    const fault = await git
      .bytes(["merge", ...flags, isNamed ? checkout.branch : tip])
      .then(() => undefined, objectionOf);

    const [now, merged] = await Promise.all([git.text(["rev-parse", "HEAD"]), readEntries(git)]);
    const staged = indexChanges(index, merged);
    for (const [path, before] of staged) if (!before && !befores.has(path)) befores.set(path, undefined);
    for (const [path, before] of befores) {
      const after = await this.#stored(this.#user, path);
      if (!isSame(before, after)) log.add({ path, before, after });
    }
    const ref = isRef(position) ? position : "HEAD";
    const moves = now === was ? [] : [{ ref, before: was, after: now, made: 0, dropped: 0, subjects: [] }];
    const head = { before: position, after: ref === "HEAD" ? now : ref };
    const merging = new GitFiles(gitDir).text("MERGE_HEAD") === undefined ? undefined : tip;
    if (moves.length + staged.length > 0 || merging)
      this.#recording.note({ gitDir, moves, head, index: staged, merging });

    const [name, conflicts] = [printable(checkout.branch), pathsIn(merged, "unmerged")];
    const into = `${name} into ${placeOf(position)}`;
    if (conflicts.length > 0) {
      const wayOut = "resolve that, then git add and git commit";
      this.#report.refusals.push(
        `the merge of ${into} stopped at a conflict in ${some(conflicts.map(shown))}: ${wayOut}`,
      );
    } else if (fault) this.#report.refusals.push(`${name} was not merged, since ${fault}`);
    else this.#report.lines.push(`merged ${into}: ${counted(staged.length, "file")}`);
  }

  /** What writing these files would destroy. Except in a fast-forward, git spares nothing that is ignored. */
  async #untrackedAt(written: TreePath[], found: Map<TreePath, Entry | undefined>, index: Entries) {
    const files = [...foldersOf(written), ...written].filter((path) => isFile(found.get(path)) && !index.has(path));
    const folders = written.filter((path) => found.get(path)?.kind === "folder");
    if (folders.length === 0) return files;
    const others = await this.#git.records(["ls-files", "-z", "--others", "--directory"]);
    const overlap = (one: TreePath, other: TreePath) => isUnder(one, other) || isUnder(other, one);
    return [...files, ...folders.filter((path) => others.some((other) => overlap(path, other.replace(/\/$/, ""))))];
  }

  async #changedSince(commit: string): Promise<Set<TreePath>> {
    const flags = ["-z", "--name-only", "--no-renames", "--no-relative", "--ignore-submodules"];
    return new Set(await this.#git.records(["diff", ...flags, commit, "--"]));
  }

  /** Merges the checkout's files, which stay uncommitted. As in git, nothing is done if a change of the user's is in the way. */
  async #files(differing: Differing, base: string | undefined): Promise<void> {
    if (differing.size === 0) return;
    const [git, { top, tree, gitDir, checkout }, { objects }] = [this.#git, this.#work, this.#recording.changes];
    using own = new Side(tree);
    const [wanted, last] = [[] as Change[], this.#work.lastRun];
    const recorded = last && this.#recording.records.changesOf(last);
    for (const path of differing.keys()) {
      const known = recorded?.of(path).at(-1)?.after;
      if (known) objects.adopt(recorded.objects, known);
      try {
        const [mine, theirs] = [await this.#stored(this.#user, path), await this.#stored(own, path)];
        wanted.push({ path, before: mine, after: isFile(theirs) ? theirs : undefined });
      } catch (error) {
        if (!isRace(error)) tolerate("EACCES")(error);
        const reason = isRace(error)
          ? "it is being changed, so run this again"
          : "yours or the branch's cannot be read";
        this.#report.refusals.push(`left ${shown(path)} alone: ${reason}`);
      }
    }
    const { steps: ready, refused } = await unmasked(top, wanted, objects);
    const [changed, dirty, index] = await Promise.all([
      this.#changedSince(base ?? "HEAD"),
      this.#changedSince("HEAD"),
      readEntries(git),
    ]);
    // Git does not look at a file that is marked assume-unchanged or skip-worktree.
    for (const [path, { absent, assumed }] of index)
      if ((absent || assumed) && differing.has(path) && this.#user.findExactly(path))
        for (const paths of [changed, dirty]) paths.add(path);

    const [steps, conflicts] = [new Map<TreePath, Change>(), [] as IndexChange[]];
    for (const { path, before, after } of ready) {
      const [given, mine] = [differing.get(path), isFile(before) ? before : undefined];
      const theirs = after && mine?.kind === "file" && after.kind === "file" ? withModeOf(mine, after, given) : after;
      if (isSame(mine, theirs)) continue;
      const isAsBase = given ? !changed.has(path) : !mine;
      const merged = isAsBase ? { after: theirs, isClean: true } : await this.#merged(path, given, mine, theirs);
      if (!merged.isClean && (dirty.has(path) || (mine && !index.has(path)))) {
        refused.push([path, "it conflicts with what you have not committed"]);
        continue;
      }
      if (!merged.isClean)
        conflicts.push([path, rowsIn(index, path), await this.#stages(path, given, rowsIn(index, path), theirs)]);
      if (!isSame(mine, merged.after)) steps.set(path, { path, before, after: merged.after });
    }
    const [name, { lines, refusals }] = [printable(checkout.branch), this.#report];
    if (refused.length > 0) {
      refusals.push(...refused.map(([path, reason]) => `${shown(path)} is in the way: ${reason}`));
      refusals.push(`so the uncommitted work of ${name} has not come: commit or stash yours, or name the other paths`);
      return;
    }
    this.#addFolders(steps, own);
    const done = report("applied", await applyFiles(this.#recording, inTreeOrder([...steps.values()])));
    lines.push(...done.lines.map((line) => `${line} (not committed)`));
    refusals.push(...done.refusals);
    if (conflicts.length === 0) return;
    const head = namedBy(await readHead(git));
    this.#recording.note({ gitDir, moves: [], head: { before: head, after: head }, index: conflicts });
    await setUnchangedEntries(git, conflicts);
    const names = some(conflicts.map(([path]) => shown(path)));
    refusals.push(`the uncommitted work of ${name} has a conflict in ${names}: resolve that, then git add`);
  }

  /** Both sides have changed it. What is no text stays the user's, and a deletion gives way, as in git. */
  async #merged(path: TreePath, given: Given | undefined, mine: Entry | undefined, theirs: Entry | undefined) {
    const { objects, folder } = this.#recording.changes;
    const isText = (entry: Entry | undefined): entry is Entry =>
      entry?.kind === "file" &&
      entry.size <= MOST_TEXT_BYTES &&
      !readFileSync(objects.pathOf(entry.id ?? "")).includes(0);
    if (!isText(mine) || !isText(theirs)) return { after: mine ?? theirs, isClean: false };
    const [draft, common] = [join(folder, "merged"), join(folder, "base")];
    const reading = given && ["cat-file", "--filters", `--path=${textOf(path)}`, given.id];
    writeFileSync(common, reading ? await this.#git.bytes(reading) : "");
    writeFileSync(draft, readFileSync(objects.pathOf(mine.id ?? "")));
    const labels = ["HEAD", "base", this.#work.checkout.branch].flatMap((label) => ["-L", label]);
    const fault = await new Git({ gitDir: this.#work.gitDir, userConfig: true })
      .bytes(["merge-file", ...labels, draft, common, objects.pathOf(theirs.id ?? "")])
      .then(() => undefined, objectionOf);
    const after = await objects.put(contentOf(theirs, readFileSync(draft)));
    for (const file of [draft, common]) rmSync(file);
    return { after, isClean: fault === undefined };
  }

  /** A conflict's entries in the index, by which git's tools find it. */
  async #stages(path: TreePath, given: Given | undefined, mine: string, theirs: Entry | undefined) {
    const rows = [given && `${given.mode} ${given.id} 1\t${path}\0`, mine.replace(" 0\t", " 2\t")];
    if (!theirs) return rows.join("");
    const how = theirs.kind === "link" ? "--no-filters" : `--path=${textOf(path)}`;
    const inputFile = this.#recording.changes.objects.pathOf(theirs.id ?? "");
    const id = await this.#git.text(["hash-object", "-w", how, "--stdin"], { inputFile });
    return `${rows.join("")}${gitModeOf(theirs)} ${id} 3\t${path}\0`;
  }

  /** New files need their folders, and a folder goes with its last file, as it has in the checkout. */
  #addFolders(steps: Map<TreePath, Change>, own: Side): void {
    const needed = foldersOf([...steps.values()].flatMap(({ path, after }) => (after ? path : [])));
    for (const path of [...foldersOf(steps.keys())].sort().reverse()) {
      const [mine, step] = [this.#user.findExactly(path), steps.get(path)];
      if (needed.has(path)) {
        if (!mine || (step && !step.after)) steps.set(path, { path, before: step?.before, after: FOLDER });
      } else if (mine?.kind === "folder" && !step && own.findExactly(path)?.kind !== "folder") {
        const goes = (name: string) => steps.has(childOf(path, name)) && !steps.get(childOf(path, name))?.after;
        if (this.#user.list(path).every(goes)) steps.set(path, { path, before: plainEntry(mine) });
      }
    }
  }

  async #stored(side: Side, path: TreePath): Promise<Entry | undefined> {
    const found = side.findExactly(path);
    if (!isFile(found)) return found && plainEntry(found);
    const { objects } = this.#recording.changes;
    using content = side.read(path);
    return objects.has(content) ? plainEntry(content) : await objects.put(content);
  }
}

/** Git knows of a mode only whether the file can be run. The rest stays as the user has it. */
function withModeOf({ mode }: Entry, theirs: Entry, given: Given | undefined): Entry {
  const runs = (theirs.mode & 0o100) !== 0;
  if (given && runs === (given.mode === "100755")) return { ...theirs, mode };
  return { ...theirs, mode: runs ? mode | ((mode >> 2) & EXECUTABLE) : mode & ~EXECUTABLE };
}

/** Merges a branch's commits, and then its uncommitted work, as a run that `undo` takes back. With `paths`, only those files. */
export function merge(records: Records, work: BranchWork, paths: TreePath[]): Promise<Report> {
  const { gitDir, top, held, checkout } = work;
  return asOneRun(records, { workspace: checkout.workspace, tree: top }, async (recording) => {
    const underWay = underWayIn(new GitFiles(gitDir));
    if (underWay || pathsIn(await readEntries(new Git({ gitDir })), "unmerged").length > 0) {
      const fault = underWay ? `a ${underWay} is under way` : "there are conflicts";
      throw new PosternError("denied", `${fault} in ${quote(top)}: end that first, as git status says`);
    }
    const reports: Report[] = [];
    for (const refs of paths.length > 0 ? [] : held) reports.push(await applyRefs(refs, recording));
    if (reports.some(({ refusals }) => refusals.length > 0)) return reports;
    using user = new Side(top);
    reports.push(await new Merge(work, recording, user).run(paths));
    const { changes: log } = recording;
    reports.push({ lines: riskLines(log.all(), readerOf(top, [log])), refusals: [] });
    const isIdle = reports.every(({ lines, refusals }) => lines.length + refusals.length === 0);
    const none = `${printable(checkout.branch)} has nothing ${paths.length > 0 ? "there " : ""}that you lack`;
    return isIdle ? [{ lines: [none], refusals: [] }] : reports;
  });
}
