import { mkdirSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { expect, onTestFinished, test, vi } from "vitest";
import { scratch } from "../../../test/rig/scratch.js";
import { testCleanup } from "../../../test/rig/suites.js";
import { defaultPlaces, projectFolder, projectRoot } from "../../settings/src/places.ts";
import { planFromOptions } from "../../settings/src/plan.ts";
import { resolveProfiles } from "../../settings/src/profiles.ts";

const profileOf = (settings, workspace = "/srv/app") =>
  resolveProfiles(planFromOptions(settings), { workspace }).get("");
const mountAt = (target) => ({ workPath: "/src/app", mounts: [{ source: "/usr", target }] });

test.for([
  [undefined, "/work"],
  ["/workspace/", "/workspace"],
  ["/usr/src/app", "/usr/src/app"],
  ["host", "/srv/app"],
])("workPath %s puts the work tree at %s", ([workPath, path]) => expect(profileOf({ workPath }).workPath).toBe(path));

test.for([
  [{ workPath: "workspace" }, 'must be an absolute path such as "/workspace", or "host"'],
  [{ workPath: "/" }, "overlaps a sandbox's own /work"],
  [{ workPath: "/work/app" }, "overlaps a sandbox's own /work"],
  [{ workPath: "/home/user/app" }, "overlaps a sandbox's own /home/user"],
  [{ workPath: "/usr" }, "overlaps a sandbox's own /usr/bin"],
  [{ workPath: "/tmp" }, "overlaps a sandbox's own /tmp"],
  [mountAt("/src"), "overlaps /src/app"],
  [mountAt("/src/app/.git/hooks"), "has a target in a git folder"],
])("%j is refused", ([settings, fault]) => expect(() => profileOf(settings)).toThrow(fault));

function repositoryWithSubfolder() {
  const dir = scratch(testCleanup());
  const [top, folder] = [join(dir, "project"), join(dir, "project/src")];
  for (const path of [join(top, ".git"), folder]) mkdirSync(path, { recursive: true });
  vi.stubEnv("XDG_STATE_HOME", join(dir, "state"));
  onTestFinished(vi.unstubAllEnvs);
  return { top, folder };
}

test("a subfolder has its project's homes, unless it has files in one of its own", () => {
  const { top, folder } = repositoryWithSubfolder();
  const home = join(defaultPlaces(folder).root, "state/sandbox/default");
  mkdirSync(home, { recursive: true });
  expect(projectRoot(folder)).toBe(defaultPlaces(top).root);
  writeFileSync(join(home, "login"), "");
  expect(projectRoot(folder)).toBe(defaultPlaces(folder).root);
});

test("a repository of dotfiles does not make one project of all the user's folders", () => {
  const { top, folder } = repositoryWithSubfolder();
  vi.stubEnv("HOME", top);
  expect(projectFolder(folder)).toBe(folder);
});
