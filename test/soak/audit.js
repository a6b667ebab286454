import { readdirSync, readFileSync } from "node:fs";
import { join } from "node:path";
import { processesWith } from "../rig/processes.js";
import { until } from "../rig/scratch.js";

function journalEntries(site) {
  const folder = join(site.state, "journal");
  const lines = readdirSync(folder)
    .filter((name) => name.endsWith(".jsonl"))
    .flatMap((name) => readFileSync(join(folder, name), "utf8").split("\n"));
  return lines.filter((line) => /"n":\d+,.*\}$/.test(line)).map((line) => JSON.parse(line));
}

function publishedRequests(site) {
  const numbers = readdirSync(site.mailbox).flatMap((name) => /^req-(\d+)\.json$/.exec(name)?.[1] ?? []);
  return numbers.map(Number);
}

/** Stops the watcher, and counts from the mailbox, the journal, the work tree and the engine what went wrong. */
export async function audit(site, straggler) {
  const published = publishedRequests(site);
  const unanswered = () => published.filter((n) => !site.has(`req-${n}.exit`));
  await until(() => unanswered().length === 0, "every answer", 30_000).catch(() => {});
  const lost = new Set(unanswered());
  await site.watcher.stop();

  const entries = journalEntries(site);
  const journalled = new Set(entries.map(({ n }) => n));
  for (const n of published) if (!journalled.has(n)) lost.add(n);
  const ran = join(site.workspace, "ran");
  const ranTwice = readdirSync(ran).filter((id) => readFileSync(join(ran, id), "utf8") !== "\n").length;
  const durable = entries.filter(({ n }) => JSON.parse(site.read(`req-${n}.summary`) ?? "{}").durable);
  return {
    published: published.length,
    takenOver: durable.filter(({ recovered, error }) => recovered && !error).length,
    lost: lost.size,
    doubled: ranTwice + entries.length - journalled.size,
    leaked: (await site.containers()).length + processesWith(straggler).length,
    durableInterrupted: durable.filter(({ error }) => error === "interrupted").length,
  };
}
