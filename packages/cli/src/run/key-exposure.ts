import { relative, resolve } from "node:path";
import { keyFileVariable } from "@postern/egress/routes";
import type { Route } from "@postern/egress/settings";
import { isWithin, realPath } from "@postern/host/policy/paths";
import type { Settings } from "@postern/host/settings/schema";
import { PosternError } from "@postern/protocol/errors";
import { quote, shellLine } from "@postern/protocol/printable";
import type { RunInput } from "../launch-request.ts";

const fileOfKey = ({ keyFile, keyVariable }: Route, env: NodeJS.ProcessEnv): string | undefined =>
  keyFile ?? (keyVariable && !env[keyVariable] ? env[keyFileVariable(keyVariable)] : undefined);

/** Refuses the two slips that would hand the sandbox a key that the proxy is there to keep from it. */
export function checkKeysUnexposed(
  routes: Route[],
  settings: Settings,
  request: RunInput,
  env: NodeJS.ProcessEnv,
): void {
  const workspace = realPath(resolve(settings.workspace ?? "."));
  const hidden = [settings, ...Object.values(settings.profiles)].flatMap(({ hide }) => hide);
  for (const route of routes.filter(({ key }) => key)) {
    const [variable] = Object.entries(request.env ?? {}).find(([, value]) => value === route.key) ?? [];
    if (variable) {
      const message = `-e ${quote(variable)} would put the key of the route ${route.name} in the sandbox: leave it out, since the proxy adds it`;
      throw new PosternError("invalid_request", message);
    }
    const named = fileOfKey(route, env);
    const file = named && realPath(resolve(named));
    if (!file || !isWithin(workspace, file) || hidden.some((path) => isWithin(resolve(workspace, path), file)))
      continue;
    const flag = shellLine(["--hide", relative(workspace, file)]);
    const message = `the key file ${quote(file)} is in the work tree, where the sandbox can read it: move it out, or pass ${flag}`;
    throw new PosternError("invalid_config", message);
  }
}
