import { chownSync, cpSync, mkdirSync, statSync } from "node:fs";
import { join } from "node:path";
import { docker, NODE_IMAGE, noDocker, unless } from "../engines.js";
import { REPOSITORY } from "../programs.js";
import { isRoot } from "../scratch.js";

const UID = 4321;

export const isolated = true;
export const hasNode = true;
export const skip = () => noDocker() ?? unless(isRoot, "only root can become another user");
/** These are the guest's work alone, and run for an ordinary user on native-host. */
export const needless = [
  "the background of an open sandbox",
  "what a command starts outside its process group",
  "a plain run",
  "the SDK's commands",
  "the SDK's terminals, shell and jobs",
];

/** The watcher is an ordinary user in this group; the launchers stay root. Gives that user's home. */
export function asOrdinaryUser(site, gid = UID) {
  const home = join(site.dir, "user-home");
  mkdirSync(home);
  for (const path of [home, site.mailbox, site.workspace, site.root, site.state]) chownSync(path, UID, gid);
  // The checkout may be somewhere that other users cannot read.
  cpSync(join(REPOSITORY, "dist"), join(site.dir, "dist"), { recursive: true });
  site.processOptions = { uid: UID, gid, cli: join(site.dir, "dist/cli.js"), cwd: home };
  Object.assign(site.env, { HOME: home, XDG_CACHE_HOME: join(home, "cache") });
  return home;
}

/** The group is the one that owns the engine's socket. */
export async function prepare(site) {
  const url = await docker(["context", "inspect", "--format", "{{.Endpoints.docker.Host}}"]);
  asOrdinaryUser(site, statSync(url.replace("unix://", "")).gid);
  site.env.DOCKER_HOST = url;
  site.config.image = NODE_IMAGE;
}
