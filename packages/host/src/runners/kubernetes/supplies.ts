import { randomUUID } from "node:crypto";
import { existsSync, mkdirSync, readdirSync, readFileSync, rmSync, writeFileSync } from "node:fs";
import { basename, join } from "node:path";
import { codeOf, PosternError } from "@postern/protocol/errors";
import { quote } from "@postern/protocol/printable";
import { giveTo } from "../../policy/homes.ts";
import { type Places, shortHash } from "../../policy/places.ts";
import type { Profile } from "../../policy/profiles.ts";
import { provideSystemFiles } from "../docker/sandbox-mounts.ts";
import { BUNDLE_DIR } from "../installation.ts";
import { markUsed } from "../runtime.ts";
import { type PodBasis, placementOf } from "./pod-spec.ts";
import { type StoragePlan, SUPPLIES } from "./pod-storage.ts";

const OWN_ARCHITECTURE = process.arch === "x64" ? "amd64" : process.arch;

type Claims = Pick<StoragePlan, "workspaceClaim" | "homesClaim">;

/** What pods need beside a home on the homes claim: small system files, and the runtime that they share. */
export class Supplies {
  readonly #basis: PodBasis;
  readonly #workspace: string;
  readonly #folder: string;
  readonly #fixed: StoragePlan;

  constructor(basis: PodBasis, places: Places, claims: Claims) {
    this.#basis = basis;
    this.#workspace = places.workspace;
    this.#folder = join(places.root, SUPPLIES);
    mkdirSync(this.#folder, { recursive: true });
    giveTo(basis.user, this.#folder);
    const systemFiles = basename(provideSystemFiles(this.#folder, basis.user));
    this.#fixed = { ...claims, systemFiles, build: readFileSync(join(BUNDLE_DIR, "build-id"), "utf8") };
  }

  planFor(profile: Profile): StoragePlan {
    const { settings, runtimeImage } = this.#basis;
    if (!settings.kubernetes.shareRuntime) return this.#fixed;
    const architecture = placementOf(settings, profile.name).nodeSelector?.["kubernetes.io/arch"] ?? OWN_ARCHITECTURE;
    const name = `runtime-${shortHash([this.#fixed.build, runtimeImage, architecture].join())}`;
    markUsed(join(this.#folder, name));
    return {
      ...this.#fixed,
      shared: { name, architecture, filled: existsSync(join(this.#folder, name, "guest.cjs")) },
    };
  }

  /** Runs `work` while a file of a new name is in both folders. Guards chosen in one tree would not protect another. */
  async withMarker<T>(work: (marker: string) => Promise<T>): Promise<T> {
    const prefix = `.postern-check-${shortHash(this.#basis.label)}-`;
    const marker = prefix + randomUUID();
    const written: string[] = [];
    try {
      for (const folder of [this.#workspace, this.#folder]) {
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
