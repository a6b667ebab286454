// What pods need beside a home on the homes claim: small system files, and the runtime that they share.
import { randomUUID } from "node:crypto";
import { existsSync, readdirSync, rmSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { codeOf, PosternError, quote } from "@postern/protocol";
import { shortHash } from "@postern/settings";
import { markUsed } from "../../runtime/cache.ts";
import { type PodBasis, placementOf } from "./pod-spec.ts";
import type { StoragePlan } from "./pod-storage.ts";

const OWN_ARCHITECTURE = process.arch === "x64" ? "amd64" : process.arch;

/** The runtime in `files` that a profile's pods share, if they do. */
export function sharedRuntime(basis: PodBasis, build: string, files: string, profile: string): StoragePlan["shared"] {
  const { settings, runtimeImage } = basis;
  if (!settings.kubernetes.shareRuntime) return undefined;
  const architecture = placementOf(settings, profile).nodeSelector?.["kubernetes.io/arch"] ?? OWN_ARCHITECTURE;
  const name = `runtime-${shortHash([build, runtimeImage, architecture].join())}`;
  markUsed(join(files, name));
  return { name, architecture, filled: existsSync(join(files, name, "guest.cjs")) };
}

/** Runs `work` while a file of a new name is in each folder. A pod must mount the very folders that the watcher keeps in step. */
export async function withMarker(label: string, folders: string[], work: (marker: string) => Promise<void>) {
  const prefix = `.postern-check-${shortHash(label)}-`;
  const marker = prefix + randomUUID();
  const written: string[] = [];
  try {
    for (const folder of folders) {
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
    await work(marker);
  } finally {
    for (const path of written) rmSync(path, { force: true });
  }
}
