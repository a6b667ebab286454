import * as fs from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import fc from "fast-check";
import { expect, test } from "vitest";
import { PosternError } from "../../protocol/src/errors.ts";
import { Multiplexer } from "../../protocol/src/multiplexer.ts";
import { holds } from "../../protocol/test/seeded.js";
import { DEFAULT_LIMITS } from "../../settings/src/index.ts";
import { Folder } from "../../system/src/mailbox/folder.ts";
import { Claims } from "../src/claims/claims.ts";
import { ClaimsFile } from "../src/claims/claims-file.ts";
import { DiskReserve } from "../src/claims/disk-reserve.ts";
import { NumberSet } from "../src/journal/number-set.ts";
import { GuestLink } from "../src/link/guest-link.ts";
import { Pipeline } from "../src/requests/pipeline.ts";
import { verdict } from "../src/requests/verdict.ts";
import { answerOpenClaim } from "../src/session/recovery.ts";

const CONCURRENCY = 2;

/**
 * The real pipeline, claims file and mailbox files, with guests that end only when a step says so. That puts the order of
 * events, and the instant of a crash, under the generator's control; the soak does the same with real processes.
 */
class World {
  dir = fs.mkdtempSync(join(tmpdir(), "postern-lifecycle-"));
  mailbox = fs.mkdtempSync(join(this.dir, "mailbox-"));
  sent = new Set();
  starts = [];
  answers = new Map();
  running = new Map();

  boot() {
    this.folder = new Folder(this.mailbox);
    this.claimsFile = ClaimsFile.of(this.dir, this.mailbox);
    this.claimsFile.begin("session", "instance");
    const { folder, claimsFile } = this;
    const observer = { begin: () => ({ end() {} }) };
    this.claims = new Claims({
      secrets: [],
      folder,
      claimsFile,
      reserve: new DiskReserve(folder),
      observer,
      session: "session",
      keepBeating() {},
      notice() {},
    });
    const mailbox = { folder, claimsFile, observer, limits: DEFAULT_LIMITS, secrets: [] };
    for (const claim of [...claimsFile.open.values()]) answerOpenClaim(mailbox, this.claims, claim);
    const running = new Map();
    this.running = running;
    this.pipeline = new Pipeline({
      folder,
      claimsFile,
      claims: this.claims,
      sandboxes: { acquire: async (kind) => ({ kind, link: this.#link(running) }), release: async () => {} },
      kindOf: () => ({ profile: { limits: DEFAULT_LIMITS } }),
      limits: { ...DEFAULT_LIMITS, waitingRequests: 3 },
      settings: { concurrency: CONCURRENCY },
    });
  }

  /** Nothing that the old watcher does from here on reaches the disk. */
  crash() {
    this.claims.evicted = true;
    this.claimsFile.release(true);
    this.folder.close();
    void this.pipeline.close(new PosternError("interrupted", ""), true);
  }

  #link(running) {
    let listener;
    let lose;
    const guest = new Multiplexer({
      side: "guest",
      write: (...parts) => queueMicrotask(() => listener(Buffer.concat(parts))),
      accept: (channel, { argv }) => {
        const n = Number(argv[0]);
        const ending = (end) => () => running.delete(n) && end();
        this.starts.push(n);
        running.set(n, {
          exit: ending(() => channel.close({ exit: 0 })),
          lose: ending(() => lose(new PosternError("sandbox_lost", "lost"))),
        });
        channel.signal({ type: "started" });
        channel.listener = { message: ending(() => channel.close({ exit: 143 })) };
      },
    });
    return new GuestLink({
      read(given) {
        listener = given;
      },
      write: (...parts) => queueMicrotask(() => guest.push(Buffer.concat(parts))) ?? 0,
      ended: new Promise((resolve) => {
        lose = resolve;
      }),
      async kill() {},
    });
  }

  send(n, request) {
    if (!this.sent.has(n)) fs.writeFileSync(join(this.mailbox, `req-${n}.json`), JSON.stringify(request));
    this.sent.add(n);
  }

  /** Once an answer is there it never changes. */
  check() {
    expect(this.running.size).toBeLessThanOrEqual(CONCURRENCY);
    for (const n of this.sent) {
      if (!fs.existsSync(join(this.mailbox, `req-${n}.exit`))) continue;
      const answer = [fs.statSync(join(this.mailbox, `req-${n}.exit`)).ino, this.result(n)];
      expect(this.answers.get(n) ?? answer).toEqual(answer);
      this.answers.set(n, answer);
    }
  }

  result(n) {
    return JSON.parse(fs.readFileSync(join(this.mailbox, `req-${n}.result`), "utf8"));
  }
}

const STEPS = {
  run(world, n) {
    world.send(n, { argv: [String(n)] });
    world.pipeline.read(n);
  },
  runUnnoticed: (world, n) => world.send(n, { argv: [String(n)] }),
  invalid: (world, n) => world.send(n, { argv: [] }),
  cancel: (world, n, target) => world.send(n, { op: "cancel", target }),
  attach: (world, n, target) => world.send(n, { op: "attach", target }),
  notice: (world, n) => world.pipeline.read(n),
  sweep: (world) => [...world.sent].map((n) => world.pipeline.read(n)),
  abort(world, n) {
    fs.appendFileSync(join(world.mailbox, `req-${n}.ctl`), '{"action":"abort"}\n');
    (world.pipeline.queue.get(n) ?? world.pipeline.jobs.get(n))?.inbox.look(false);
    world.pipeline.advance();
  },
  exit: (world) => [...world.running.values()][0]?.exit(),
  lose: (world) => [...world.running.values()].at(-1)?.lose(),
  crash(world) {
    world.crash();
    world.boot();
  },
};

test("in any order of events and crashes, a request gets one answer and runs at most once", async () => {
  const name = fc.constantFrom("run", "run", "sweep", ...Object.keys(STEPS));
  const step = fc.tuple(name, fc.nat(11), fc.nat(11), fc.boolean());
  const property = fc.asyncProperty(fc.array(step, { maxLength: 40, size: "max" }), async (steps) => {
    const world = new World();
    try {
      world.boot();
      for (const [kind, n, target, settle] of steps) {
        STEPS[kind](world, n, target);
        if (settle) await new Promise(setImmediate);
        world.check();
      }
      await world.pipeline.close(new PosternError("session_ended", "done"), false);
      STEPS.sweep(world);
      world.check();
      expect([...world.answers.keys()].sort()).toEqual([...world.sent].sort());
      expect(world.starts).toEqual([...new Set(world.starts)]);
      expect(world.claimsFile.open.size).toBe(0);
      for (const n of world.sent) if (world.result(n).error) expect(world.result(n).exit).not.toBe(0);
    } finally {
      world.crash();
      fs.rmSync(world.dir, { recursive: true });
    }
  });
  await holds(property, 150);
});

test("whatever a guest says, a run that was stopped or lost has an error and a code other than 0", () => {
  const reason = fc
    .constantFrom("timeout", "aborted", "output_limit", "sandbox_lost")
    .map((code) => new PosternError(code, ""));
  const ending = fc.record(
    { exit: fc.nat(255), error: fc.constantFrom("out_of_memory", "new_code") },
    { requiredKeys: ["exit"] },
  );
  const end = fc.oneof(fc.record({ ending }), fc.record({ loss: reason }));
  holds(
    fc.property(
      fc.record({ started: fc.boolean(), stopReason: fc.option(reason, { nil: undefined }), end }),
      (facts) => {
        const { exit, error } = verdict(facts);
        expect(error).toBe(facts.stopReason?.code ?? facts.end.loss?.code ?? facts.end.ending.error);
        if (error) expect(exit).not.toBe(0);
        else expect(exit).toBe(facts.end.ending.exit);
      },
    ),
  );
});

test("the set of used numbers agrees with a plain set, and its next is free", () => {
  holds(
    fc.property(fc.array(fc.oneof(fc.nat(20), fc.constant(999_999_999_999_999)), { size: "medium" }), (numbers) => {
      const set = new NumberSet();
      for (const n of numbers) set.add(n);
      for (let n = 0; n < 23; n++) expect(set.has(n)).toBe(numbers.includes(n));
      expect(set.next).toBe(Math.max(-1, ...numbers.filter((n) => n <= 20)) + 1);
      expect(set.ranges.length).toBe([...new Set(numbers)].filter((n) => !numbers.includes(n - 1)).length);
    }),
  );
});
