import { hasOwnKernel } from "@postern/host";
import { EGRESS_SOCKET } from "@postern/protocol";
import type { Profile } from "@postern/settings";
import type { Findings } from "./probe.ts";

export interface Check {
  name: string;
  ok: boolean;
  /** What to do when it does not hold. */
  remedy?: string;
}

const ENGINE = "the engine or its OCI runtime ignored this: update it, or check its authorization plugins";

const check = (name: string, ok: boolean, remedy: string): Check => (ok ? { name, ok } : { name, ok, remedy });

function limitCheck(setting: string, asked: number, applied: number): Check {
  const remedy = asked
    ? `give the engine this control group (on a rootless one, delegate it under cgroup v2)`
    : `limits.${setting} is 0, which turns it off: set it`;
  return check(
    `limits.${setting} is applied${asked ? ` (${applied || "none"})` : ""}`,
    applied > 0 && applied <= asked,
    remedy,
  );
}

const status = (found: Findings, field: string): string =>
  new RegExp(`^${field}:\\s*(\\w+)`, "m").exec(found.status)?.[1] ?? "";

/** What only the host's own kernel shows to a sandbox. */
function kernelChecks(found: Findings, limits: Profile["limits"]): Check[] {
  const [quota = 0, period = 1] = found.cpu.split(" ").map(Number);
  return [
    check("no new privileges", status(found, "NoNewPrivs") === "1", ENGINE),
    check(
      "a seccomp filter",
      status(found, "Seccomp") === "2",
      "use a kernel and an engine that are built with seccomp",
    ),
    limitCheck("memoryBytes", limits.memoryBytes, Number(found.memory)),
    limitCheck("processes", limits.processes, Number(found.processes)),
    limitCheck("cpus", limits.cpus, Math.max(0, quota / period)),
  ];
}

/** Judges what the probe found against what the profile promises. `names` are those at the top of the work tree. */
export function judge(
  found: Findings,
  { limits, readOnlyWorkspace, runtime }: Pick<Profile, "limits" | "readOnlyWorkspace" | "runtime">,
  names: string[],
): Check[] {
  const sockets = found.sockets.filter((path) => !path.endsWith(`/${EGRESS_SOCKET}`));
  return [
    check("no route to any network", found.routes === 0, `the sandbox was given a network; ${ENGINE}`),
    check(
      "no AF_VSOCK socket",
      found.vsockErrno !== 0,
      "the seccomp profile is not in force: use a runtime with seccomp",
    ),
    check(
      "no capabilities",
      ["CapEff", "CapBnd"].every((field) => /^0+$/.test(status(found, field))),
      ENGINE,
    ),
    check("a read-only root", found.rootReadOnly, ENGINE),
    check("no mailbox", found.mailboxes.length === 0, `remove the mount that shows ${found.mailboxes[0]}`),
    check(
      "no socket but the proxy's",
      sockets.length === 0,
      `hide or move ${sockets.join(", ")}: a sandbox can connect to it`,
    ),
    ...(hasOwnKernel(runtime)
      ? [{ name: `${runtime} has its own kernel, so new privileges, seccomp and the limits are not checked`, ok: true }]
      : kernelChecks(found, limits)),
    check(
      "this machine's work tree",
      names.every((name) => name === ".git") || names.some((name) => name !== ".git" && found.names.includes(name)),
      "the engine has another folder at that path: have its virtual machine share the work tree and the record root",
    ),
    check("a writable home", found.writable.home, "give the home's folder under --root to the work tree's owner"),
    readOnlyWorkspace
      ? check("a read-only work tree", !found.writable.work, ENGINE)
      : check(
          "a writable work tree",
          found.writable.work,
          "let the work tree's owner write it; see also the selinux setting",
        ),
  ];
}
