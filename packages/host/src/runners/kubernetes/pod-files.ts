import { randomUUID } from "node:crypto";
import { existsSync, mkdirSync, readdirSync, readFileSync, rmSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { codeOf, PosternError, quote } from "@postern/protocol";
import { type Places, shortHash } from "@postern/settings";
import { giveTo } from "../../record/homes.ts";
import { markUsed } from "../../runtime/cache.ts";
import { BUNDLE_DIR } from "../../runtime/installation.ts";
import { type PodBasis, placementOf } from "./pod-spec.ts";
import { POD_FILES, type StoragePlan } from "./pod-storage.ts";

const OWN_ARCHITECTURE = process.arch === "x64" ? "amd64" : process.arch;

type Claims = Pick<StoragePlan, "workspaceClaim" | "homesClaim">;

/** What pods need beside a home on the homes claim: small system files, and the runtime that they share. */
export class PodFiles {
  readonly #basis: PodBasis;
  readonly #workspace: string;
  readonly folder: string;
  readonly #fixed: StoragePlan;

  constructor(basis: PodBasis, places: Places, claims: Claims) {
    this.#basis = basis;
    this.#workspace = places.workspace;
    this.folder = join(places.root, POD_FILES);
    mkdirSync(this.folder, { recursive: true });
    giveTo(basis.user, this.folder);
    const { workspace, root } = places;
    this.#fixed = { ...claims, workspace, root, build: readFileSync(join(BUNDLE_DIR, "build-id"), "utf8") };
  }

  planFor(profile: string): StoragePlan {
    const { settings, runtimeImage } = this.#basis;
    if (!settings.kubernetes.shareRuntime) return this.#fixed;
    const architecture = placementOf(settings, profile).nodeSelector?.["kubernetes.io/arch"] ?? OWN_ARCHITECTURE;
    const name = `runtime-${shortHash([this.#fixed.build, runtimeImage, architecture].join())}`;
    markUsed(join(this.folder, name));
    return {
      ...this.#fixed,
      shared: { name, architecture, filled: existsSync(join(this.folder, name, "guest.cjs")) },
    };
  }

  /** Runs `work` while a file of a new name is in both folders. A pod must mount the very folders that the watcher keeps in step. */
  async withMarker<T>(work: (marker: string) => Promise<T>): Promise<T> {
    const prefix = `.postern-check-${shortHash(this.#basis.label)}-`;
    const marker = prefix + randomUUID();
    const written: string[] = [];
    try {
      for (const folder of [this.#workspace, this.folder]) {
        try {
          // A watcher that was killed during its check has left one.
          for (const name of readdirSync(folder))
            if (name.startsWith(prefix)) rmSync(join(folder, name), { force: true });
          writeFileSync(join(folder, marker), "", { flag: "wx" });
        } catch (error) {
          const fault = `cannot be written (${codeOf(error)}), which the check of its claim needs`;
          throw new PosternError("invalid_config", `${quote(folder)} ${fault}: let the watcher's user write it`);
        }
        written.push(join(folder, marker));
      }
      return await work(marker);
    } finally {
      for (const path of written) rmSync(path, { force: true });
    }
  }
}
