import { mkdtempSync, rmSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { Launcher } from "@postern/client/launcher";
import { pickProfile, resolveProfiles } from "@postern/host/policy/profiles";
import { RUNTIME_DIR } from "@postern/host/runners/runner";
import { runtimeCommand } from "@postern/host/runners/runtime";
import type { Settings } from "@postern/host/settings/schema";
import { runWatcher } from "@postern/host/watcher";
import { messageOf, PosternError } from "@postern/protocol/errors";
import { printable } from "@postern/protocol/printable";
import { type Check, judge } from "../doctor/checks.ts";
import { probe } from "../doctor/probe.ts";
import { type HostFlags, hostSettings } from "../host-settings.ts";
import { paint, print, say } from "../say.ts";

const [RED, GREEN] = [31, 32];
const STARTS = "a sandbox starts";

/** Takes the whole path that a launcher's request takes, through a mailbox of its own. */
async function examine(settings: Settings, profile: string | undefined): Promise<Check[]> {
  if (settings.runner === "local") {
    return [{ name: "isolation", ok: false, remedy: "the local runner has none: use --runner docker" }];
  }
  const watcher = await runWatcher(settings, { notice: say });
  try {
    const launcher = await Launcher.open(watcher.places.mailbox);
    const inputs = JSON.stringify([watcher.session, `${RUNTIME_DIR}/native/koffi.node`]);
    // The runtime's own Node is the one program that every image has.
    const argv = [...runtimeCommand("").slice(0, -1), "-p", `JSON.stringify((${probe})(...${inputs}))`];
    const output = { stdout: "", stderr: "" };
    const exchange = await launcher.submit({ argv, profile, whoami: "doctor" });
    const { exit, message } = await exchange.finish((chunk, stream) => {
      output[stream] += chunk;
    });
    if (exit !== 0) throw new PosternError("sandbox_lost", message ?? output.stderr);
    const promised = pickProfile(resolveProfiles(settings, watcher.places), profile);
    return [{ name: STARTS, ok: true }, ...judge(JSON.parse(output.stdout), promised)];
  } finally {
    watcher.stop();
    await watcher.finished;
    rmSync(watcher.ledger.file, { force: true });
  }
}

const line = ({ name, ok, remedy }: Check): string =>
  ok
    ? `${paint(process.stdout, GREEN, "ok")}    ${name}`
    : `${paint(process.stdout, RED, "FAIL")}  ${name}\n      ${printable(remedy ?? "")}`;

export async function doctor({
  json,
  profile,
  ...flags
}: HostFlags & { json?: boolean; profile?: string }): Promise<number> {
  const given = hostSettings(flags);
  const scratch = mkdtempSync(join(tmpdir(), "postern-doctor-"));
  const own = { mailbox: join(scratch, "mailbox"), workspace: given.workspace ?? process.cwd(), warm: 0, fresh: false };
  const checks = await examine({ ...given, ...own }, profile)
    .catch((error): Check[] => [{ name: STARTS, ok: false, remedy: messageOf(error) }])
    .finally(() => rmSync(scratch, { recursive: true, force: true }));
  await print(json ? JSON.stringify(checks) : checks.map(line).join("\n"));
  return checks.every(({ ok }) => ok) ? 0 : 1;
}
