import { existsSync } from "node:fs";
import { basename, delimiter, dirname, relative, resolve } from "node:path";
import { BUILT_IN_ROUTES, keyFileVariable } from "@postern/egress";
import { PosternError, quote, userPath } from "@postern/protocol";
import {
  hiddenPaths,
  hidePredicate,
  type Plan,
  type Profile,
  pathInTree,
  plainHidden,
  type Settings,
  waypoints,
} from "@postern/settings";
import { isDotenvFile, isWithin, realPath } from "@postern/system";
import { type CopyPolicy, isInDependencies, type Subject } from "@postern/work-tree";

export interface PolicyParts {
  settings: Settings & Partial<Pick<Plan, "egressLog" | "routes" | "secret" | "secrets">>;
  subject?: Subject | undefined;
  /** The folder of Postern's own code. */
  bundle: string;
}

const invalid = (message: string) => new PosternError("invalid_config", message);

/** The places on these paths' ways that lie in a work tree, from its top. */
const placesIn = (workspace: string, paths: string[]): string[] =>
  paths
    .flatMap(waypoints)
    .flatMap((path) => (path !== workspace && isWithin(workspace, path) ? relative(workspace, path) : []));

/** Where a proxy of this user's would find its keys, whether or not this run opens their routes, so that all runs can share a copy. */
export function keySources(
  settings: Partial<Pick<Plan, "routes" | "secret" | "secrets">>,
  workspace: string,
): NonNullable<CopyPolicy["keys"]> {
  const { routes = {}, secret = [], secrets = {} } = settings;
  const builtIn = BUILT_IN_ROUTES.flatMap((route) => [route, ...("otherKeys" in route ? route.otherKeys : [])]);
  const bound = [...new Set([...secret.map((entry) => entry.replace(/@.*/s, "")), ...Object.keys(secrets)])].sort();
  const variables = [...builtIn, ...Object.values(routes)].flatMap(({ keyVariable }) => keyVariable ?? []);
  const files = [
    ...Object.values(routes).map(({ keyFile }) => keyFile),
    ...Object.values(secrets).map(({ file }) => file),
    // Under a usual name it gets placeholders.
    ...Object.values(secrets).map(
      ({ dotenv }) => dotenv && !isDotenvFile(basename(dotenv)) && userPath(dotenv, workspace),
    ),
    ...variables.map((name) => process.env[keyFileVariable(name)]),
  ];
  // A name of no file may be the key itself, put in the wrong variable.
  const existing = files.flatMap((file) => (file && existsSync(userPath(file)) ? realPath(userPath(file)) : []));
  return { variables: [...variables, ...bound], files: existing, bound };
}

/** What a profile's sandboxes may see of a work tree, and what of theirs is held. Throws `invalid_config` or `denied`. */
export function copyPolicyOf(
  profile: Profile,
  workspace: string,
  { settings, subject, bundle }: PolicyParts,
): CopyPolicy {
  const { hide, share, mounts } = profile;
  const config = placesIn(workspace, settings.configFile ? [settings.configFile] : []);
  // The host loads its own code as it goes.
  const own = placesIn(workspace, [bundle.includes("/node_modules/") ? dirname(bundle) : bundle]);
  if (settings.workTree === "shared" && hide.length > 0) {
    throw invalid(
      'hide needs a private copy, since a shared work tree is mounted whole: remove one of hide and "workTree": "shared"',
    );
  }
  const live =
    settings.workTree === "shared" && !profile.readOnlyWorkspace
      ? config
      : config.filter((path) => share.some((folder) => isWithin(folder, path)));
  if (live.length > 0)
    throw invalid(
      `a sandbox could change the config file ${quote(settings.configFile ?? "")}: move it out of what is shared`,
    );
  const exposed =
    share.length > 0 &&
    hiddenPaths(workspace, hide).find((path) =>
      share.some((folder) => isWithin(folder, path) || isWithin(path, folder)),
    );
  if (exposed) throw invalid(`${quote(exposed)} is both hidden and shared: remove one of the two`);
  const isHidden = hidePredicate(hide);
  for (const path of mounts.flatMap(({ target }) => pathInTree(target) ?? [])) {
    const steps = path.split("/").map((_, at, names) => names.slice(0, at + 1).join("/"));
    const hidden = steps.find(isHidden) ?? plainHidden(hide).find((one) => isWithin(path, one));
    if (hidden === undefined) continue;
    const fault = `the mount at ${quote(path)} in the work tree overlaps ${quote(hidden)}, which is hidden`;
    throw new PosternError("denied", `${fault}: choose another target`);
  }
  // An entry such as `./bin` means the work tree's whenever the user is there.
  const onPath = (process.env.PATH ?? "").split(delimiter).map((folder) => resolve(workspace, folder));
  // Only the last place of each way is the file or folder itself. A link on the way is a place of its own.
  const ends = (paths: string[]) =>
    paths.filter((path) => !paths.some((other) => other !== path && isWithin(path, other)));
  return {
    hide,
    show: profile.show,
    keys: keySources(settings, workspace),
    apart: [...share, ...mounts.flatMap(({ target }) => pathInTree(target) ?? [])],
    guarded: [
      ends(config),
      ends(own),
      // The proxy has it open.
      ends(placesIn(workspace, settings.egressLog ? [settings.egressLog] : [])),
      onPath.some((folder) => realPath(folder) === workspace) ? ["."] : [],
      ...onPath.map((folder) => ends(placesIn(workspace, [folder])).filter((path) => !isInDependencies(path))),
    ].flat(),
    holdsDependencies: subject?.kind !== "run",
    review: settings.review ?? false,
  };
}
