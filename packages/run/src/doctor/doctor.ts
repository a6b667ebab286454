import { mkdirSync, mkdtempSync, readdirSync, rmSync } from "node:fs";
import { join } from "node:path";
import type { Launcher } from "@postern/client";
import { forgetMailbox, type Host, type HostOptions, openHost, RUNTIME_NODE } from "@postern/host";
import { messageOf, PosternError, quote, RUNTIME_DIR } from "@postern/protocol";
import type { Settings } from "@postern/settings";
import { isWithin, realPath, userFolder } from "@postern/system";
import { listCopies } from "@postern/work-tree";
import { withOwnWatcher } from "../lifecycle/own-watcher.ts";
import { type Check, judge } from "./checks.ts";
import { type Findings, probe } from "./probe.ts";

const STARTS = "a sandbox starts";

async function runProbe(launcher: Launcher, profile: string | undefined): Promise<Findings> {
  const inputs = JSON.stringify([launcher.host.session, `${RUNTIME_DIR}/native/koffi.node`]);
  // The runtime's own Node is the one program that every image has.
  const argv = [...RUNTIME_NODE, "-p", `JSON.stringify((${probe})(...${inputs}))`];
  const output = { stdout: "", stderr: "" };
  const exchange = await launcher.submit({ argv, profile, whoami: "doctor" });
  const { exit, message } = await exchange.finish((chunk, stream) => {
    output[stream] += chunk;
  });
  if (exit !== 0) throw new PosternError("sandbox_lost", message ?? output.stderr);
  return JSON.parse(output.stdout);
}

/** The names at the top of what the probe was to have. A copy lacks those that are withheld. */
function namesGiven({ settings, places }: Host, workspace: string): string[] {
  const copies = settings.workTree === "shared" ? [] : listCopies(places.root);
  const [used] = copies
    .filter((copy) => copy.workspace === workspace)
    .sort((one, other) => +other.lastUsed - +one.lastUsed);
  return readdirSync(used ? join(used.path, "tree") : workspace);
}

async function examine(settings: Settings, profile: string | undefined, options: HostOptions): Promise<Check[]> {
  if (settings.runner === "local") {
    return [{ name: "isolation", ok: false, remedy: "the local runner has none: use --runner docker" }];
  }
  const host = openHost(settings, options);
  const found = (): Check[] => host.runner?.findings?.map((name) => ({ name, ok: true })) ?? [];
  try {
    const findings = await withOwnWatcher(host, {}, (launcher) => runProbe(launcher, profile));
    const chosen = host.kindOf({ profile }).profile;
    const names = chosen.tree === undefined ? [] : namesGiven(host, chosen.tree);
    return [...found(), { name: STARTS, ok: true }, ...judge(findings, chosen, names)];
  } catch (error) {
    options.signal?.throwIfAborted();
    return [...found(), { name: STARTS, ok: false, remedy: messageOf(error) }];
  } finally {
    forgetMailbox(host.places);
  }
}

/** The current folder, unless it is one such as the user's home, which holds Postern's own and so is no work tree. */
function placesToTry(given: Settings, scratch: string, { notice }: HostOptions): Partial<Settings> {
  const here = process.cwd();
  const isWide = isWithin(here, realPath(scratch));
  if (given.workspace !== undefined || !isWide) return { workspace: given.workspace ?? here };
  notice?.(`${quote(here)} is too wide for a work tree, so an empty folder is tried in place of a project`);
  const { root = join(scratch, "root"), state = join(scratch, "state") } = given;
  return { workspace: mkdtempSync(join(scratch, "work-")), root, state };
}

/** Takes the whole path that a launcher's request takes, through a mailbox of its own, and says what holds. */
export async function diagnose(given: Settings, profile: string | undefined, options: HostOptions): Promise<Check[]> {
  let scratch: string | undefined;
  try {
    // An engine in a virtual machine may not have the temporary folder.
    mkdirSync(userFolder("STATE"), { recursive: true });
    scratch = mkdtempSync(join(userFolder("STATE"), "doctor-"));
    const own = { mailbox: join(scratch, "mailbox"), ...placesToTry(given, scratch, options), warm: 0, fresh: false };
    return await examine({ ...given, ...own }, profile, options);
  } catch (error) {
    options.signal?.throwIfAborted();
    return [{ name: STARTS, ok: false, remedy: messageOf(error) }];
  } finally {
    if (scratch) rmSync(scratch, { recursive: true, force: true });
  }
}
