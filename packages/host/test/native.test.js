import { mkdirSync, writeFileSync } from "node:fs";
import { dirname, join } from "node:path";
import { expect, test } from "vitest";
import { scratch } from "../../../test/rig/scratch.js";
import { testCleanup } from "../../../test/rig/suites.js";
import { cgroupConfig, checkEnforceable, findCgroups } from "../src/runners/native/cgroups.ts";
import { adviceFor, findRuntime } from "../src/runners/native/oci-runtime.ts";

const LIMITS = { memoryBytes: 2 ** 30, cpus: 0.5, processes: 100 };
const V2 = { "sys/fs/cgroup/cgroup.controllers": "cpu io memory pids\n" };
const DELEGATED = "sys/fs/cgroup/user.slice/user-1000.slice/user@1000.service/cgroup.controllers";

function cgroupsOf(uid, files) {
  const top = scratch(testCleanup());
  for (const [path, text] of Object.entries(files)) {
    mkdirSync(dirname(join(top, path)), { recursive: true });
    writeFileSync(join(top, path), text);
  }
  return findCgroups(uid, top);
}

test("under cgroup v2, systemd makes the control group where there is one, and otherwise the runtime does", () => {
  const pathOf = (uid, files) => cgroupConfig("id", LIMITS, cgroupsOf(uid, { ...V2, ...files })).cgroupsPath;
  expect(pathOf(0, {})).toBe("/postern-id");
  expect(pathOf(0, { "run/systemd/system/unit": "" })).toBe("system.slice:postern:id");
  expect(pathOf(1000, { [DELEGATED]: "cpu memory pids\n" })).toBe("user.slice:postern:id");
  expect(cgroupConfig("id", { ...LIMITS, processes: 0 }, cgroupsOf(0, V2)).resources).toEqual({
    devices: [{ allow: false, access: "rwm" }],
    memory: { limit: 2 ** 30, swap: 2 ** 30 },
    cpu: { quota: 50_000, period: 100_000 },
  });
});

test("each limit that cannot be enforced is refused by name, with the way out for that machine", () => {
  const check = (uid, files, limits) => () => checkEnforceable({ ...LIMITS, ...limits }, cgroupsOf(uid, files));
  const partly = { ...V2, [DELEGATED]: "memory pids\n" };
  expect(check(1000, partly)).toThrow(/enforce limits\.cpus here: .*Delegate=cpu memory pids.* by --limit cpus=0$/);
  expect(check(1000, partly, { cpus: 0 })).not.toThrow();
  expect(check(1000, V2)).toThrow(/limits\.memoryBytes, limits\.cpus, limits\.processes here: .*enable-linger/);
  const v1 = { "sys/fs/cgroup/memory/tasks": "", "sys/fs/cgroup/cpu/tasks": "" };
  expect(check(1000, v1)).toThrow(/needs cgroup v2/);
  expect(check(0, v1)).toThrow(/enforce limits\.processes here: mount/);
});

test.for([
  ["kernel.unprivileged_userns_clone", "0", /sysctl kernel\.unprivileged_userns_clone=1/],
  ["user.max_user_namespaces", "0", /sysctl user\.max_user_namespaces=\d\d/],
  ["kernel.apparmor_restrict_unprivileged_userns", "1", /AppArmor profile/],
])("a start that %s stops names its remedy, and no other failure does", ([restricted, value, remedy]) => {
  const sysctl = (name) => (name === restricted ? value : undefined);
  expect(adviceFor("unshare: operation not permitted", false, sysctl)).toMatch(remedy);
  expect(adviceFor("unshare: operation not permitted", true, sysctl)).toMatch(/inside a container/);
  expect(adviceFor("no such file or directory", false, sysctl)).toBeUndefined();
});

test("a runtime that is neither runc nor crun is refused by name, and so are both at once", () => {
  expect(() => findRuntime([{ runtime: "runsc" }])).toThrow(/runtime is "runsc": .*--runner docker/);
  expect(() => findRuntime([{ runtime: "runc" }, { runtime: "crun" }])).toThrow(/"runc" and "crun"/);
  expect(() => findRuntime([{ runtime: "/nowhere/crun" }])).toThrow(/needs \/nowhere\/crun: install/);
});
