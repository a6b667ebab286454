import { PosternError, quote } from "@postern/protocol";
import type { Settings } from "@postern/settings";
import type { WorkTrees } from "../work-tree/work-trees.ts";
import type { Sandbox } from "./sandbox.ts";

const CHECK_EVERY_MS = 100;

export interface GuardCheckParts {
  workTrees: WorkTrees;
  settings: Pick<Settings, "onGuardLoss">;
  notice(message: string): void;
  stop(sandbox: Sandbox, reason: PosternError): void;
}

/** Notices when a path that a working sandbox must not reach is replaced on the host, which lifts its mount. */
export class GuardCheck {
  readonly #parts: GuardCheckParts;
  readonly #sandboxes = new Set<Sandbox>();
  #timer: NodeJS.Timeout | undefined;

  constructor(parts: GuardCheckParts) {
    this.#parts = parts;
  }

  add(sandbox: Sandbox): void {
    if (sandbox.guards.length === 0) return;
    this.#sandboxes.add(sandbox);
    this.#timer ??= setInterval(() => {
      for (const one of this.#sandboxes) this.#check(one);
    }, CHECK_EVERY_MS);
  }

  delete(sandbox: Sandbox): void {
    this.#sandboxes.delete(sandbox);
    if (this.#sandboxes.size > 0) return;
    clearInterval(this.#timer);
    this.#timer = undefined;
  }

  #check(sandbox: Sandbox): void {
    const { workTrees, settings, notice, stop } = this.#parts;
    const path = workTrees.of(sandbox.kind.profile)?.lostGuard(sandbox);
    if (path === undefined) return;
    this.delete(sandbox);
    const fault = `${quote(path)} was replaced on the host, which lifts its guard`;
    const wayOut = 'run it again, or set "onGuardLoss": "warn"';
    if (settings.onGuardLoss === "warn") notice(`${fault}: a running sandbox can now reach it`);
    else stop(sandbox, new PosternError("sandbox_lost", `${fault}, so the sandbox was stopped: ${wayOut}`));
  }
}
