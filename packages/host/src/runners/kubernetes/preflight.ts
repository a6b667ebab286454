import { hostname } from "node:os";
import type { V1Pod } from "@kubernetes/client-node";
import { messageOf, PosternError, quote } from "@postern/protocol";
import type { Owner } from "@postern/settings";
import type { RunnerContext } from "../runner.ts";
import { type Cluster, statusOf } from "./cluster.ts";
import { type Claims, claimName } from "./pod-storage.ts";

const PERMISSIONS = {
  pods: ["create", "get", "list", "watch", "delete"],
  "pods/attach": ["get", "create"],
  persistentvolumeclaims: ["get"],
  events: ["list"],
};

const refuse = (message: string) => new PosternError("invalid_config", message);

/** Refuses each setting that a pod cannot honour, and returns the claims. */
export function checkSettings({ settings, profiles }: RunnerContext): Claims {
  for (const { name, mounts, workspace, limits } of profiles) {
    const at = name && `profiles.${name}.`;
    if (workspace)
      throw refuse(`${at}workspace names a host folder, which a pod cannot have: use null, or another watcher`);
    if (mounts.length > 0) {
      throw refuse(`${at}mounts names host folders, which a pod cannot have: put them in the image or the work tree`);
    }
    if (limits.processes > 0) {
      throw refuse(`${at}limits.processes cannot be set for one pod: set podPidsLimit on the kubelets, and this to 0`);
    }
  }
  for (const name of ["guestNode", "guestImage"] as const) {
    if (settings[name]) throw refuse(`${name} does not apply to pods: remove it, and see kubernetes.runtimeImage`);
  }
  if (settings.selinux) throw refuse("selinux does not apply to pods, which the cluster labels: remove it");
  const { workspaceClaim, homesClaim } = settings.kubernetes;
  const unset = (name: string, flag: string) =>
    refuse(`kubernetes.${name} is not set: name the claim that the watcher has at ${flag}, in the config file`);
  if (!workspaceClaim) throw unset("workspaceClaim", "--workspace");
  if (!homesClaim) throw unset("homesClaim", "--root");
  return { workspaceClaim, homesClaim };
}

/** The work tree's owner. The top of a new claim belongs to root, and then it is the watcher's own user. */
export function sandboxUser(owner: Owner, workspace: string): Owner {
  const user = owner.uid === 0 ? { uid: process.getuid?.() ?? 0, gid: process.getgid?.() ?? 0 } : owner;
  if (user.uid !== 0) return user;
  throw refuse(
    `workspace ${quote(workspace)} belongs to root, and a restricted pod cannot be root: give it another owner`,
  );
}

export async function checkAccess(cluster: Cluster, claims: Claims): Promise<void> {
  const { source } = cluster.credentials;
  const where = `in namespace ${quote(cluster.namespace)}`;
  const needed = Object.entries(PERMISSIONS).flatMap(([path, verbs]) => verbs.map((verb) => [verb, path] as const));
  const allowed = await Promise.all(needed.map(([verb, path]) => cluster.may(verb, path))).catch((error) => {
    const code = statusOf(error) === 401 ? "invalid_config" : "engine_unavailable";
    throw new PosternError(code, `${messageOf(error)}: check ${source}`);
  });
  const missing = needed.filter((_, index) => !allowed[index]).map((permission) => permission.join(" "));
  if (missing.length > 0) {
    throw refuse(
      `the user of ${source} may not ${missing.join(", ")} ${where}: bind it to the Role in kubernetes/role.yaml`,
    );
  }
  for (const [setting, value] of Object.entries(claims)) {
    if (await cluster.hasClaim(claimName(value))) continue;
    throw refuse(`kubernetes.${setting}: there is no claim ${quote(claimName(value))} ${where}: create it first`);
  }
}

/** Only durable sandboxes and the checks of services need this, so a watcher starts without it. */
export async function checkExecAccess(cluster: Cluster, need: string): Promise<void> {
  const allowed = await Promise.all(["get", "create"].map((verb) => cluster.may(verb, "pods/exec")));
  if (!allowed.includes(false)) return;
  const fault = `${need} needs get and create on pods/exec, which the watcher lacks`;
  throw new PosternError("denied", `${fault}: apply the Role in kubernetes/role.yaml again`);
}

/** The pod that this process is in, if it can own the sandboxes: an owner must be in their namespace. */
export async function findOwnPod(cluster: Cluster): Promise<V1Pod | undefined> {
  if (!cluster.credentials.inPod || cluster.namespace !== cluster.ownNamespace) return undefined;
  return cluster.readPod(hostname());
}

export function runtimeImageOf(setting: string | undefined, ownPod: V1Pod | undefined): string {
  const containers = ownPod?.spec?.containers ?? [];
  const own = containers.length === 1 ? containers[0] : containers.find(({ name }) => name === "watcher");
  const image = setting ?? own?.image;
  if (image) return image;
  throw refuse("kubernetes.runtimeImage is not set: name the Postern image of this build, where the nodes can pull it");
}
