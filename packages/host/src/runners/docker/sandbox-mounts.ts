import { chmodSync, existsSync, mkdirSync, readFileSync } from "node:fs";
import { join } from "node:path";
import { EGRESS_DIR, HOME_DIR, WORK_DIR } from "@postern/protocol/names";
import writeFileAtomic from "write-file-atomic";
import type { Guard } from "../../policy/guards.ts";
import type { Owner, Places } from "../../policy/places.ts";
import { RUNTIME_DIR, type SandboxSpec } from "../runner.ts";
import type { Bind } from "./confinement.ts";

/** Leaves a file that is right already alone, since a running container may have it mounted. Returns its path. */
export function provideFile(path: string, text: string): string {
  if (!existsSync(path) || readFileSync(path, "utf8") !== text) {
    writeFileAtomic.sync(path, text, { mode: 0o644, fsync: false });
    chmodSync(path, 0o644);
  }
  return path;
}

/** Writes the small files that every sandbox mounts, and returns their folder. */
export function provideSystemFiles(state: string, { uid, gid }: Owner): string {
  const folder = join(state, `sandbox-files-${uid}-${gid}`);
  const files = {
    passwd: `user:x:${uid}:${gid}:user:${HOME_DIR}:/bin/sh\nroot:x:0:0:root:/root:/bin/sh\nnobody:x:65534:65534::/:/bin/false\n`,
    group: `user:x:${gid}:\nroot:x:0:\nnogroup:x:65534:\n`,
    hosts: "127.0.0.1 localhost sandbox\n::1 localhost\n",
    "empty-file": "",
  };
  mkdirSync(join(folder, "empty-folder"), { recursive: true });
  chmodSync(join(folder, "empty-folder"), 0o755);
  for (const [name, text] of Object.entries(files)) provideFile(join(folder, name), text);
  return folder;
}

export interface MountSources extends Pick<Places, "workspace" | "egress"> {
  runtime: string;
  systemFiles: string;
}

/** All that a sandbox sees of the host. */
export function sandboxMounts(sources: MountSources, { profile, homeFolder }: SandboxSpec, guards: Guard[]): Bind[] {
  const { workspace, egress, runtime, systemFiles } = sources;
  const readOnly = (source: string, target: string) => ({ source, target, readOnly: true });
  return [
    readOnly(runtime, RUNTIME_DIR),
    ...["passwd", "group", "hosts"].map((name) => readOnly(join(systemFiles, name), `/etc/${name}`)),
    { source: homeFolder, target: HOME_DIR, readOnly: false },
    { source: workspace, target: WORK_DIR, readOnly: profile.readOnlyWorkspace },
    ...guards.map(({ path, kind, folder }) => ({
      source: kind === "hide" ? join(systemFiles, folder ? "empty-folder" : "empty-file") : join(workspace, path),
      target: join(WORK_DIR, path),
      readOnly: kind !== "pin",
    })),
    ...(egress ? [readOnly(egress, EGRESS_DIR)] : []),
    ...profile.mounts,
  ];
}
