import { quote } from "@postern/protocol";
import * as check from "./arguments.ts";
import { Background, type Backgrounds } from "./background.ts";
import { tooMuch } from "./capture.ts";
import { commandChecks } from "./commands.ts";
import { errorFor, outputLimit } from "./errors.ts";
import { limitOf, type Scope } from "./scope.ts";
import type { JobInfo, JobReport, Jobs } from "./types/owners.ts";

const MAX_REMEMBERED = 64;

const { signal, encoding, onEvent, ...jobChecks } = commandChecks;

function infoOf(id: string, { ending, stopped }: Background): JobInfo {
  if (!ending) return { id, status: "running" };
  const { result, failure = "", ...told } = ending;
  if (!result) return { id, status: "failed", message: failure, ...told };
  const { exitCode, stoppedBy } = result;
  const status = stoppedBy === "timeout" ? "timed_out" : stoppedBy || stopped ? "stopped" : "exited";
  const isExplained = !stoppedBy || stoppedBy === "timeout" || stoppedBy === "aborted";
  return { id, status, exitCode, ...(!isExplained && { message: `stopped by ${stoppedBy}` }), ...told };
}

function reportOf(id: string, job: Background): JobReport {
  const { stdout, stderr } = job.unread;
  const overflowed = stdout.truncated || stderr.truncated;
  const cut = overflowed ? tooMuch(`what ${id} has printed`, "collect more often") : job.hostCut;
  job.hostCut = undefined;
  const report = { ...infoOf(id, job), truncated: cut !== undefined, stdout: stdout.take(), stderr: stderr.take() };
  if (cut && !job.mayCut) throw outputLimit(cut, report);
  return report;
}

export function jobsOf(scope: Scope, jobs: Backgrounds<Background>, newId: () => string): Jobs {
  function named(id: string): Background {
    check.anyText(id, "id");
    const job = jobs.get(id);
    if (job) return job;
    throw errorFor("no_such_job", `there is no job ${quote(id)}: use the id that start gave`);
  }

  function forgetOldest(): void {
    const ended = [...jobs].filter(([, job]) => job.ending);
    const oldest = ended.find(([, { unread }]) => unread.stdout.empty && unread.stderr.empty) ?? ended[0];
    if (oldest) jobs.forget(...oldest);
  }

  return {
    async start(command, options = {}) {
      check.checkOptions(options, jobChecks);
      const argv = check.argvOf(command);
      const running = [...jobs].flatMap(([id, job]) => (job.ending ? [] : id));
      const most = limitOf(scope, "jobs");
      if (running.length >= most) {
        const ids = running.join(", ");
        throw errorFor("job_limit", `${most} jobs are running, which is limits.jobs: raise it, or stop one of ${ids}`);
      }
      const id = newId();
      await jobs.add(id, new Background(scope, argv, options));
      if (jobs.size > MAX_REMEMBERED) forgetOldest();
      return id;
    },
    async collect(id, options = {}) {
      check.checkOptions(options, { waitMs: check.wait, signal: check.abortSignal });
      const job = named(id);
      await job.waiters.until(() => job.ending !== undefined, options.waitMs ?? 0, options.signal);
      return reportOf(id, job);
    },
    async stop(id) {
      const job = named(id);
      await job.stop(true);
      return reportOf(id, job);
    },
    list: () => [...jobs].map(([id, job]) => infoOf(id, job)),
  };
}
