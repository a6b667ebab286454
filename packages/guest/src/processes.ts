import {
  asPosternError,
  type Channel,
  type Ending,
  type Hello,
  type Order,
  type Spawn,
  type Started,
  steadyMs,
  type Variables,
} from "@postern/protocol";
import { type Child, startChild } from "./child.ts";
import { commandFor, missingProgramHint } from "./command.ts";
import { environmentsOf } from "./environment/environment.ts";
import { MemoryKills } from "./memory-kills.ts";
import { Output } from "./output.ts";
import { ProcessGroups } from "./process-groups.ts";
import { Spawner } from "./spawner.ts";

const EXIT_NOT_FOUND = 127;
const EXIT_KILLED = 137;
const GROUP_CHECK_MS = 10;

/** Runs commands for channels. */
export class Processes {
  readonly groups: ProcessGroups;
  readonly #hello: Hello;
  readonly #spawner = new Spawner();
  readonly #environmentOf: (spawn: Spawn) => Variables;
  readonly #beforeEnding: () => void;
  readonly #memoryKills: MemoryKills | undefined;

  constructor(hello: Hello, beforeEnding: () => void) {
    this.#beforeEnding = beforeEnding;
    this.#hello = hello;
    this.#environmentOf = environmentsOf(hello);
    this.groups = new ProcessGroups(hello.contained);
    this.#memoryKills = hello.contained ? new MemoryKills() : undefined;
  }

  serve(channel: Channel, request: Spawn): void {
    try {
      const command = commandFor(request, this.#environmentOf(request), this.#hello);
      const mark = this.groups.newMark();
      this.#spawner.markChildren(mark);
      const start = () => startChild(command, request, this.#spawner, (code) => exited(code));
      const child = this.#memoryKills?.exposing(start) ?? start();
      this.groups.add(child.pid, mark);
      const exited: (code: number) => void = this.#connect(channel, child, request);
    } catch (error) {
      const { code, message } = asPosternError(error, "spawn_failed");
      channel.close({ error: code, message } satisfies Ending);
    }
  }

  /** Wires a child to its channel, and returns what to call when it exits. */
  #connect(channel: Channel, child: Child, { background }: Spawn): (code: number) => void {
    const { pid, input } = child;
    const { groups } = this;
    let killTimer: NodeJS.Timeout | undefined;
    let graceEndsAt = 0;
    let endsDetached = false;
    channel.signal({ type: "started", pid } satisfies Started);
    const outputs = child.sources.map((source) => new Output(source, channel));

    const obey = (order: Order) => {
      if (order.type === "eof") input?.end();
      else if (order.type === "resize") child.resize?.(order);
      else if (order.type === "signal") groups.signal(pid, order.signal);
      else {
        // An interactive shell ignores TERM, and passes a hang-up on to its jobs.
        for (const signal of ["SIGTERM", ...(child.resize ? ["SIGHUP"] : []), "SIGCONT"]) groups.signal(pid, signal);
        endsDetached ||= !order.groupOnly;
        if (endsDetached) groups.signalDetached(pid, "SIGTERM", "SIGCONT");
        graceEndsAt ||= steadyMs() + order.graceMs;
        killTimer ??= setTimeout(() => groups.signal(pid, "SIGKILL"), order.graceMs);
      }
    };
    channel.listener = {
      data: (chunk) => input?.write(chunk, () => channel.acknowledge(chunk.length)),
      message: (order) => obey(order as Order),
      drain() {
        for (const output of outputs) output.resume();
      },
    };

    const finish = (exit: number): void => {
      clearTimeout(killTimer);
      // After a stop, all the rest has the same grace as the leader, which may be only a shell.
      const inGrace = steadyMs() < graceEndsAt;
      if (
        (inGrace && groups.hasMembers(pid)) ||
        (endsDetached && groups.signalDetached(pid, inGrace ? 0 : "SIGKILL"))
      ) {
        setTimeout(finish, GROUP_CHECK_MS, exit);
        return;
      }
      channel.listener = {};
      const goesOn = background === true && graceEndsAt === 0;
      if (goesOn) groups.leave(pid);
      else groups.end(pid);
      input?.close();
      for (const output of outputs) output.finish(goesOn);
      this.#beforeEnding();
      const outOfMemory = exit === EXIT_KILLED && this.#memoryKills?.happened();
      const message = exit === EXIT_NOT_FOUND ? missingProgramHint(this.#hello) : undefined;
      channel.close((outOfMemory ? { exit, error: "out_of_memory" } : { exit, message }) satisfies Ending);
    };
    return finish;
  }
}
