import { existsSync, mkdirSync, readFileSync, rmSync, writeFileSync } from "node:fs";
import { dirname, join } from "node:path";
import { execa } from "execa";
import { BUSYBOX_IMAGE, importBusybox, privateEngine } from "../rig/engines.js";
import { postern } from "../rig/programs.js";
import { until } from "../rig/scratch.js";
import { newSite, testCleanup } from "../rig/suites.js";

/** What the user does in their folder. `read` gives undefined for a file that is not there. */
export function folderAt(top) {
  const path = (name) => join(top, name);
  const read = (name) => (existsSync(path(name)) ? readFileSync(path(name), "utf8") : undefined);
  return {
    path,
    read,
    write(name, text = "") {
      mkdirSync(dirname(path(name)), { recursive: true });
      writeFileSync(path(name), text);
    },
    remove: (name) => rmSync(path(name), { recursive: true }),
    gets: (name, text = "") => until(() => read(name) === text, `${JSON.stringify(text)} in ${name}`),
  };
}

/** A site with records of its own and no spares, its user's folder, and their `diff`, `apply` and `undo`. */
export async function newTree(platform = "docker", config = {}) {
  const site = await newSite(platform);
  Object.assign(site.config, { warm: 0, ...config });
  site.env.XDG_STATE_HOME = join(site.env.HOME ?? site.dir, "user-state");
  const own = (...args) => postern(args, { ...site.processOptions, env: site.env, cwd: site.workspace, all: true });
  return { site, user: folderAt(site.workspace), own };
}

/** An engine has its own view of the mounts, so a test that mounts something starts one afterwards. */
export async function withOwnEngine(site) {
  Object.assign(site.env, (await privateEngine(testCleanup(), "docker")).env);
  await importBusybox(site.env);
  site.config.image = BUSYBOX_IMAGE;
}

/** Runs a command that mounts something at `folder`, for as long as the test lasts. */
export async function mountAt(folder, ...command) {
  mkdirSync(folder, { recursive: true });
  await execa(command[0], [...command.slice(1), folder]);
  testCleanup().add(() => execa("umount", ["--lazy", folder]));
}

/** Shell that waits for a file in the sandbox's home, which no sync has to carry. */
export const homeGate = (name) => `until [ -e ~/${name} ]; do sleep 0.05; done`;
export const homeOf = (root) => folderAt(join(root, "state/sandbox/default"));
