import type { HostOptions } from "@postern/host";
import { PosternError, printable, quote, shellLine } from "@postern/protocol";
import { maskCommand, realPath } from "@postern/system";
import {
  changesSoFar,
  checkoutsNamed,
  expireRecords,
  isAbandoned,
  type RecordedRun,
  type Source,
  type Subject,
} from "@postern/work-tree";
import { RunFolder } from "../runs/run-folder.ts";
import type { PartStatus, RunContext, RunPart } from "../runs/run-part.ts";
import { SETUP_DIR } from "./prelude.ts";

/** Counting a branch's changes starts git, so a count is reused for this many times as long as it took. */
const REUSE_FACTOR = 20;

/** The run that `--from` names. Throws a PosternError. */
function sourceOf({ from, branch, workspace, root }: RunContext["plan"]): Source | undefined {
  if (from === undefined) return undefined;
  if (branch === undefined) throw new PosternError("invalid_config", "--from starts a new branch: add --branch NAME");
  const [own, { record }] = [realPath(workspace), RunFolder.named(from)];
  if (record?.workspace === own && record.branch === undefined) return {};
  const [checkout] = checkoutsNamed(from, workspace, root);
  if (checkout?.workspace === own && !isAbandoned(checkout)) return { checkout };
  const fault = `--from ${quote(from)} names no run or branch's checkout of ${quote(own)}`;
  throw new PosternError("not_found", `${fault}: see postern ls`);
}

/** Has all that a run changes recorded as one, and says at its end what that was. */
export class ChangesPart implements RunPart {
  readonly records: RecordedRun[] = [];
  readonly #plan: RunContext["plan"];
  readonly subject: Subject;
  readonly #from: Source | undefined;
  #count: { value: ReturnType<typeof changesSoFar>; until: number } | undefined;

  constructor({ plan, request }: RunContext) {
    const { agent, name, snapshot, runner, workTree } = plan;
    if (snapshot && (runner === "local" || workTree === "shared")) {
      const wayOut = runner === "local" ? "use --runner docker" : 'remove "workTree": "shared"';
      throw new PosternError(
        "unsupported",
        `--snapshot needs a private copy, which knows what a sandbox changed: ${wayOut}`,
      );
    }
    const command = agent ?? maskCommand(request.argv.slice(0, 1)).join("");
    this.#plan = plan;
    this.#from = sourceOf(plan);
    this.subject = {
      kind: agent === undefined ? "run" : "agent",
      command,
      name,
      unrecorded: snapshot === false || undefined,
    };
  }

  get hostOptions(): Partial<HostOptions> {
    const setupDir = this.#plan.setup ? SETUP_DIR : undefined;
    return { subject: this.subject, from: this.#from, setupDir, recorded: (run) => void this.records.push(run) };
  }

  async status(counts: boolean): Promise<PartStatus> {
    if (!counts) return {};
    const [{ workspace, branch, root }, began] = [this.#plan, performance.now()];
    if (this.#count && began < this.#count.until) return this.#count.value;
    const value = changesSoFar(workspace, { branch, root, session: this.subject.session }).finally(() => {
      this.#count = { value, until: began + REUSE_FACTOR * (performance.now() - began) };
    });
    this.#count = { value, until: Infinity };
    return value;
  }

  /** A plain command keeps its stderr to itself, unless `--snapshot` asks. */
  summary(): string[] {
    // The count that is kept for `ls` must be of the end.
    this.#count = undefined;
    const { agent, snapshot, branch, name = branch } = this.#plan;
    if (this.records.length > 0) expireRecords();
    if (!(snapshot ?? agent !== undefined)) return [];
    const own = printable(shellLine(["--run", name ?? ""]));
    const next =
      branch === undefined
        ? "postern diff shows the changes, and postern undo takes them back"
        : `postern diff ${own} shows the branch's work, and postern apply ${own} merges it`;
    const lines = this.records.flatMap(({ id, summary = [] }) =>
      summary.length > 0 ? [...summary, `${next} (run ${id})`] : [],
    );
    return lines.length === 0 && snapshot && this.records.length === 0 ? ["the run changed no files"] : lines;
  }
}
