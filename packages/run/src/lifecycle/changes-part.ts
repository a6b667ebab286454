import type { Launcher } from "@postern/client";
import type { HostOptions } from "@postern/host";
import { PosternError } from "@postern/protocol";
import { maskCommand } from "@postern/system";
import { expireRecords, type RecordedRun, type Subject } from "@postern/work-tree";
import type { RunContext, RunPart } from "../runs/run-part.ts";

/** Has all that a run changes recorded as one, and says at its end what that was. */
export class ChangesPart implements RunPart {
  readonly records: RecordedRun[] = [];
  readonly #plan: RunContext["plan"];
  readonly #subject: Subject;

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
    this.#subject = {
      kind: agent === undefined ? "run" : "agent",
      command,
      name,
      unrecorded: snapshot === false || undefined,
    };
  }

  get hostOptions(): Partial<HostOptions> {
    return { subject: this.#subject, recorded: (run) => void this.records.push(run) };
  }

  join(launcher: Launcher): void {
    this.#subject.session = launcher.host.session;
  }

  /** A plain command keeps its stderr to itself, unless `--snapshot` asks. */
  summary(): string[] {
    const { agent, snapshot } = this.#plan;
    if (this.records.length > 0) expireRecords();
    if (!(snapshot ?? agent !== undefined)) return [];
    const lines = this.records.flatMap(({ id, summary = [] }) =>
      summary.length > 0
        ? [...summary, `postern diff shows the changes, and postern undo takes them back (run ${id})`]
        : [],
    );
    return lines.length === 0 && snapshot && this.records.length === 0 ? ["the run changed no files"] : lines;
  }
}
