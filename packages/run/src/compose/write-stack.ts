import { statSync } from "node:fs";
import { join } from "node:path";
import { agentNamed, imageOfAgent, provideOwnImage } from "@postern/host";
import { PosternError, quote, shellLine } from "@postern/protocol";
import { type Plan, resolvePlan, resolveProfiles } from "@postern/settings";
import { isWithin, markWritable, realPath, userFolder } from "@postern/system";
import { parseForwards, parsePublication } from "../ports/mappings.ts";
import { withAgentImage } from "../runs/run-plan.ts";
import { composeProgram, engineIsVirtual, engineSocket, gitAuthor, repositoryFolders } from "./machine-facts.ts";
import { withServicesFrom } from "./services-from.ts";
import { type StackPlan, stackFile } from "./stack-file.ts";
import { projectName, provideKeptFolders, stackFolder, writeStackFolder } from "./stack-folder.ts";
import { proxyPlan, stackSecrets, watcherConfig } from "./stack-settings.ts";

/** The flags of `postern compose`, apart from those of the table. */
export interface StackOptions {
  agent?: string;
  out?: string;
  /** An empty entry is the bare flag, which asks for the long-running form. */
  service?: boolean | string[];
  publish?: string[];
  app?: string;
  prompt?: string;
}

const refuse = (message: string) => new PosternError("invalid_config", message);

function checkOptions(command: string[], service: boolean, { app, agent, prompt, publish }: StackOptions): void {
  if (service && publish) throw refuse("-p is for the stack of one command: in a launcher, use the SDK's ports.open");
  if (app !== undefined && !service) {
    throw refuse(
      "--app is for the long-running stack: add --service with no value, and put -- before the app's command",
    );
  }
  if (prompt !== undefined && agent === undefined) throw refuse("--prompt is for an agent: add --agent NAME");
  if (service && (prompt !== undefined || (command.length > 0 && !app))) {
    throw refuse("a service runs what its launchers ask for: leave out the command and --prompt, or --service");
  }
}

/** The work tree's settings, and the host's folders that they mount. */
function checkedSettings(given: Plan) {
  const agentImage = given.agent === undefined ? undefined : imageOfAgent(agentNamed(given.agent));
  const settings = withAgentImage(given);
  const workspace = realPath(settings.workspace ?? ".");
  if (!statSync(workspace, { throwIfNoEntry: false })?.isDirectory()) {
    throw refuse(`workspace ${quote(workspace)} is not a folder: create it first`);
  }
  if (settings.configFile && isWithin(workspace, realPath(settings.configFile))) {
    throw refuse(
      `the config ${quote(settings.configFile)} is in the work tree, where a sandbox could change it: move it`,
    );
  }
  resolveProfiles(settings, { workspace });
  const mounts = [settings, ...Object.values(settings.profiles)].flatMap((profile) => profile.mounts);
  return { settings, workspace, mounts, needsAgentImage: settings.image === agentImage };
}

/** The stack mounts these files by name at each start, so a sandbox must not be able to read or replace one. */
function refuseWithin(folders: string[], kind: string, files: string[]): void {
  for (const file of files) {
    const holder = folders.find((folder) => isWithin(folder, file) || isWithin(folder, realPath(file)));
    if (holder)
      throw refuse(
        `the ${kind} file ${quote(file)} is inside ${quote(holder)}, which a sandbox can read and write: move it`,
      );
  }
}

/** Leaves out each folder that an earlier one holds. */
const outermost = (folders: StackPlan["folders"]): StackPlan["folders"] =>
  folders.filter(({ path }, at) => !folders.slice(0, at).some((earlier) => isWithin(earlier.path, path)));

function startWords({ service, agent, prompt, command, publish }: StackPlan): string[] {
  if (service) return ["up", "--detach"];
  const needsTerminal = agent !== undefined && prompt === undefined && command.length === 0;
  // Both services exit with the command's code. With --exit-code-from, Compose 2.26 can lose it.
  return needsTerminal
    ? ["run", "--rm", ...(publish.length > 0 ? ["--service-ports"] : []), "egress"]
    : ["up", "--abort-on-container-exit"];
}

/** `postern compose`: writes a stack for one work tree, and makes its images. Gives the shell line that starts it. */
export async function writeStack(
  command: string[],
  options: StackOptions,
  { notice, signal }: { notice(message: string): void; signal: AbortSignal },
): Promise<string> {
  const { agent, prompt, app } = options;
  const entries = [options.service ?? []].flat();
  const service = entries.some((entry) => entry === true || entry === "");
  checkOptions(command, service, options);
  // The stack runs on Docker, whichever runner the config names.
  const flags = { ...options, service: entries.filter((entry) => entry && entry !== true), command, runner: "docker" };
  const { settings, workspace, mounts, needsAgentImage } = checkedSettings(
    resolvePlan("compose", await withServicesFrom("compose", flags, notice), { notice }),
  );
  const project = projectName(workspace, service);
  const writable = mounts.filter(({ readOnly }) => !readOnly).map(({ source }) => realPath(source));
  const trees = [workspace, ...Object.values(settings.profiles).flatMap((profile) => profile.workspace ?? [])];
  const open = [...trees.map(realPath), ...writable];
  const folder = stackFolder(options.out, project, open);
  // A folder as wide as the user's home has been refused by now, unless --out named a place beyond it.
  markWritable(...open.filter((path) => !isWithin(path, realPath(userFolder("STATE")))));

  const own = [...(await Promise.all(trees.map(repositoryFolders))).flat(), ...trees].map((path) => ({
    path,
    readOnly: false,
  }));
  const secrets = stackSecrets(settings, process.env);
  const plan: StackPlan = {
    ...{ service, workspace, agent, prompt, command, app },
    ...(await proxyPlan(settings, secrets)),
    publish: settings.publish.map((text) => parsePublication(text)),
    forward: parseForwards(settings.forward),
    engineIsVirtual: engineIsVirtual(process.env),
    dotenvFiles: secrets.dotenvFiles,
    folders: outermost([...own, ...mounts.map(({ source }) => ({ path: source, readOnly: true }))]),
    kept: provideKeptFolders(workspace, folder),
    engineSocket: engineSocket(process.env),
    watcherConfig: watcherConfig(settings, secrets),
    author: await gitAuthor(workspace),
  };
  markWritable(join(plan.kept.stack, "root"));
  refuseWithin(open, "key", plan.keyFiles);
  refuseWithin(open, "CA", plan.caFiles);

  await provideOwnImage({ stack: true }, notice, signal);
  if (agent !== undefined && needsAgentImage) await provideOwnImage({ agent }, notice, signal);
  notice(`wrote ${writeStackFolder(folder, project, stackFile(plan))}`);
  if (plan.keyVariables.length > 0)
    notice(`the stack takes ${plan.keyVariables.join(", ")} from the shell that starts it`);
  // Started in the work tree, Compose would read a .env or a Compose file that a sandbox left there, whatever its flags.
  return `(cd ${shellLine([folder])} && ${secrets.assignments}${shellLine([...(await composeProgram(process.env)), ...startWords(plan)])})`;
}
