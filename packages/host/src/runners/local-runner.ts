import { join } from "node:path";
import { EGRESS_SOCKET, HOME_DIR, PosternError, WORK_DIR } from "@postern/protocol";
import type { Profile } from "@postern/settings";
import { execa } from "execa";
import type { Guest } from "../link/guest.ts";
import { frameWriter, LastWords } from "../link/streams.ts";
import { type SandboxSpec, sourceOf } from "../policy/specification.ts";
import { BUNDLE_DIR, nativeAddons } from "../runtime/installation.ts";
import type { CreateRunner } from "./runner.ts";

const PASSED_VARIABLES = /^(PATH|LANG|LANGUAGE|LC_\w+|TZ|TMPDIR|SHELL)$/;
const CLEAN_UP_MS = 1000;

function refuseIsolation({ name, hide, hosts, mounts, workspace, readOnlyWorkspace, runtime }: Profile): void {
  const asked = {
    hide: hide.length,
    hosts: hosts.length,
    mounts: mounts.length,
    workspace: workspace !== undefined,
    readOnlyWorkspace,
    runtime,
  };
  const setting = Object.entries(asked).find(([, value]) => value)?.[0];
  if (!setting) return;
  const message = `${name && `profiles.${name}.`}${setting} needs a container: use --runner docker, or remove it`;
  throw new PosternError(name ? "unsupported" : "invalid_config", message);
}

function killGroup(group: number): void {
  try {
    if (group > 1) process.kill(-group, "SIGKILL");
  } catch {
    // It has ended already.
  }
}

function startGuest(spec: SandboxSpec, fixedRoots: boolean): Guest {
  const { user, egress } = spec;
  const { koffi, pty } = nativeAddons();
  const child = execa(process.execPath, ["--", join(BUNDLE_DIR, "guest.cjs"), koffi, pty], {
    env: Object.fromEntries(Object.entries(process.env).filter(([name]) => PASSED_VARIABLES.test(name))),
    extendEnv: false,
    cwd: "/",
    // Ctrl-C in the watcher's terminal is for the watcher. The guest leaves when its stdin closes.
    detached: true,
    cleanup: false,
    buffer: false,
    reject: false,
    forceKillAfterDelay: CLEAN_UP_MS,
  });
  const lastWords = new LastWords();
  child.stderr.on("data", (chunk) => lastWords.add(chunk));
  const groups = new Set<number>();
  const ended = child.then(({ signal, exitCode }) => {
    for (const group of groups) killGroup(group);
    return new PosternError("sandbox_lost", `the guest ended (${signal ?? `exit ${exitCode}`})${lastWords}`);
  });
  return {
    hello: {
      work: sourceOf(spec, WORK_DIR),
      home: sourceOf(spec, HOME_DIR),
      env: {},
      contained: false,
      fixedRoots,
      ...(egress && { relay: { port: 0, socket: join(egress, EGRESS_SOCKET) } }),
      ...(process.getuid?.() === 0 && user.uid !== 0 && { user }),
    },
    read: (listener) => void child.stdout.on("data", listener),
    write: frameWriter(child.stdin),
    ended,
    track: (group, alive) => void (alive ? groups.add(group) : groups.delete(group)),
    async kill() {
      child.kill();
      await ended;
    },
  };
}

/** Runs guests as plain processes on this machine, with no isolation. */
export const createRunner: CreateRunner = async ({ settings, profiles, owner }) => {
  const checkProfile = (name: string) => refuseIsolation(profiles.find((one) => one.name === name) as Profile);
  checkProfile("");
  nativeAddons();
  return {
    user: owner,
    async start(spec) {
      checkProfile(spec.profile);
      return startGuest(spec, !settings.localFileRoots);
    },
    async close() {},
  };
};
