// A watcher under a usual load and under ten times that.
import { once } from "node:events";
import { readFileSync } from "node:fs";
import { join } from "node:path";
import Docker from "dockerode";
import { execa } from "execa";
import { cleanEnv } from "../rig/programs.js";
import { until } from "../rig/scratch.js";
import { Holdings, leftOver } from "./holdings.js";
import { idlePercent, interleave, served, succeeds, timed } from "./measure.js";
import { timesAsLong, under } from "./rows.js";

const COMMANDS = 2400;
const IDLE_MS = 4000;

async function probed(cleanup, config) {
  const holdings = new Holdings(cleanup);
  const service = await served(cleanup, [], (site) => Object.assign(site, { env: holdings.env, config }));
  const { pid } = service.site.watcher;
  return { ...service, pid, now: () => holdings.now(pid), atRest: () => holdings.atRest(pid) };
}

const oneCommand = async (box) =>
  (await interleave({ ours: () => succeeds(box.commands.run(["true"])) }, { rounds: 60, pauseMs: 10 })).ours;

/** Each page that several guests share is divided among them. */
async function guestMegabytes(id) {
  const { State } = await new Docker().getContainer(id).inspect();
  const guest = Number(readFileSync(`/proc/${State.Pid}/task/${State.Pid}/children`, "utf8"));
  return (Number(/^Pss:\s+(\d+)/m.exec(readFileSync(`/proc/${guest}/smaps_rollup`, "utf8"))[1]) * 1024) / 1e6;
}

export async function sandboxes(cleanup) {
  const { site, postern, pid, now, atRest } = await probed(cleanup, { concurrency: 100, warm: 0 });
  async function load(count) {
    const boxes = [];
    const opening = await timed(async () => {
      while (boxes.length < count) boxes.push(await postern.open());
    }, count);
    const seen = { opening, command: await oneCommand(boxes[0]), held: await now() };
    Object.assign(seen, {
      idle: await idlePercent(pid, IDLE_MS),
      guest: await guestMegabytes((await site.containers())[0]),
    });
    await Promise.all(boxes.map((box) => box.close()));
    await until(async () => (await site.containers()).length === 0);
    return { ...seen, after: await atRest() };
  }
  const [few, many] = [await load(10), await load(100)];
  return [
    timesAsLong("opening each of 100 sandboxes", many.opening, "of 10", few.opening, 1.5),
    timesAsLong("a command with 100 open", many.command, "with 10", few.command, 1.5),
    under("a guest's memory, among 10", few.guest, " MB"),
    under("a guest's memory, among 100", many.guest, " MB"),
    under("the watcher's memory for each", (many.held.megabytes - few.held.megabytes) / 90, " MB"),
    under("the watcher, with 100 idle", many.idle, "% of a core"),
    ...leftOver("100 sandboxes", few.after, many.after),
  ];
}

export async function launchers(cleanup) {
  const { site, postern, atRest } = await probed(cleanup, {});
  const box = await postern.open();
  async function load(count) {
    const args = [join(import.meta.dirname, "busy-launcher.js"), site.mailbox, box.id, `${COMMANDS / count}`];
    const children = Array.from({ length: count }, () =>
      execa(process.execPath, args, { env: cleanEnv(), extendEnv: false }),
    );
    cleanup.add(() => Promise.allSettled(children.map((child) => child.kill() && child)));
    const allSpeak = () => Promise.all(children.map((child) => Promise.race([once(child.stdout, "data"), child])));
    await allSpeak();
    for (const child of children) child.stdin.write("go\n");
    const each = await timed(allSpeak, COMMANDS);
    for (const child of children) child.stdin.end();
    await Promise.all(children);
    return { each, after: await atRest() };
  }
  const [few, many] = [await load(8), await load(80)];
  return [
    timesAsLong("each command from 80 launchers", many.each, "from 8", few.each, 1.5),
    ...leftOver("80 launchers", few.after, many.after),
  ];
}

export async function waiting(cleanup) {
  const { site, postern, pid, atRest } = await probed(cleanup, { concurrency: 1, warm: 0, historyMs: 1000 });
  const box = await postern.open();
  async function load(count) {
    const first = await until(() => site.host().next);
    const numbers = Array.from({ length: count }, (_, index) => first + index);
    const reading = await timed(async () => {
      for (const n of numbers) site.send({ argv: ["true"] }, n);
      await until(() => site.host().next >= first + count);
    }, count);
    const seen = { reading, command: await oneCommand(box), idle: await idlePercent(pid, IDLE_MS) };
    const oneMore = count === site.host().limits.waitingRequests && site.host().next;
    const refusal =
      oneMore &&
      (await timed(async () => {
        const { message } = await site.answer(site.send({ argv: ["true"] }, oneMore));
        if (!message?.includes("limits.waitingRequests")) throw new Error(`the refusal names no limit: ${message}`);
      }));
    const answering = await timed(async () => {
      for (const n of numbers) site.control(n, { action: "abort" });
      for (const n of numbers) await until(() => site.has(`req-${n}.exit`), `the answer to ${n}`);
    }, count);
    return { ...seen, refusal, answering, after: await atRest() };
  }
  const [few, many] = [await load(1000), await load(10_000)];
  return [
    timesAsLong("taking in each of 10,000 waiting requests", many.reading, "of 1,000", few.reading, 1.5),
    timesAsLong("withdrawing each", many.answering, "of 1,000", few.answering, 1.5),
    timesAsLong("a command while they wait", many.command, "with 1,000", few.command, 1.5),
    under("the watcher, with 1,000 waiting", few.idle, "% of a core"),
    under("the watcher, with 10,000 waiting", many.idle, "% of a core"),
    under("refusing one more, by the limit's name", many.refusal.median, " ms", 1000),
    ...leftOver("10,000 requests", few.after, many.after),
  ];
}
