import { chmodSync, mkdtempSync, realpathSync } from "node:fs";
import { rm } from "node:fs/promises";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { setTimeout as sleep } from "node:timers/promises";

/** Things to undo, in reverse order. */
export class Cleanup {
  #steps = [];

  add(step) {
    this.#steps.push(step);
  }

  async run() {
    for (const step of this.#steps.splice(0).reverse()) await step();
  }
}

export function scratch(cleanup, prefix = "postern-test-") {
  const dir = realpathSync(mkdtempSync(join(tmpdir(), prefix)));
  chmodSync(dir, 0o755);
  // An engine's last helper process may still be writing there.
  cleanup.add(() =>
    until(
      () =>
        rm(dir, { recursive: true, force: true }).then(
          () => true,
          () => false,
        ),
      `${dir} to go`,
    ),
  );
  return dir;
}

/** Resolves with the first truthy value of `probe`. */
export async function until(probe, what = String(probe), withinMs = 60_000) {
  for (const end = performance.now() + withinMs; performance.now() < end; await sleep(10)) {
    const value = await probe();
    if (value) return value;
  }
  throw new Error(`gave up waiting for: ${what}`);
}

export const isRoot = process.getuid() === 0;
