import { existsSync } from "node:fs";
import { basename } from "node:path";
import { keyFileVariable, planRoutes } from "@postern/egress";
import { userPath } from "@postern/protocol";
import type { Plan } from "@postern/settings";
import { isDotenvFile, realPath } from "@postern/system";
import type { CopyPolicy } from "@postern/work-tree";

/** Where a proxy of this user's would find its keys, whether or not this run opens their routes, so that all runs can share a copy. */
export function keySources(
  settings: Partial<Pick<Plan, "routes" | "secret" | "secrets">>,
  workspace: string,
): NonNullable<CopyPolicy["keys"]> {
  const { routes = {}, secret = [], secrets = {} } = settings;
  const builtIn = planRoutes({}, []).flatMap((route) => [route, ...(route.otherKeys ?? [])]);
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
