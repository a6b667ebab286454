import { once } from "node:events";
import { join } from "node:path";
import type { Readable, Writable } from "node:stream";
import {
  debugFailure,
  EGRESS_SOCKET,
  frameWriter,
  HOME_DIR,
  messageOf,
  PosternError,
  tolerate,
  WORK_DIR,
} from "@postern/protocol";
import type { Profile } from "@postern/settings";
import { startProgram } from "@postern/system";
import { type Guest, Output } from "../link/guest.ts";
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
  } catch (error) {
    tolerate("ESRCH", "EPERM")(error);
  }
}

function startGuest(spec: SandboxSpec, fixedRoots: boolean): Guest {
  const { user, egress } = spec;
  const { koffi, pty } = nativeAddons();
  const child = startProgram(process.execPath, ["--", join(BUNDLE_DIR, "guest.cjs"), koffi, pty], {
    // Commands inherit the guest's variables, so it gets these and no others.
    from: {},
    env: {
      PATH: undefined,
      ...Object.fromEntries(Object.entries(process.env).filter(([name]) => PASSED_VARIABLES.test(name))),
    },
    // Ctrl-C in the watcher's terminal is for the watcher. The guest leaves when its stdin closes.
    detached: true,
  });
  const [stdin, stdout, stderr] = child.stdio as unknown as [Writable, Readable, Readable];
  const output = new Output();
  stderr.on("data", output.add);
  stdin.on("error", debugFailure("writing to a guest"));
  const groups = new Set<number>();
  const ended = once(child, "close")
    .then(([exitCode, signal]) => signal ?? `exit ${exitCode}`, messageOf)
    .then((how) => {
      for (const group of groups) killGroup(group);
      return new PosternError("sandbox_lost", `the guest ended (${how})${output.lastWords}`);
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
    read: (listener) => void stdout.on("data", listener),
    write: frameWriter(stdin),
    ended,
    track: (group, alive) => void (alive ? groups.add(group) : groups.delete(group)),
    async kill() {
      child.kill();
      const force = setTimeout(() => child.kill("SIGKILL"), CLEAN_UP_MS);
      await ended;
      clearTimeout(force);
      return true;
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
