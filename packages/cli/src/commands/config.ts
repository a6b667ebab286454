import { existsSync } from "node:fs";
import { PosternError, printable, shellLine } from "@postern/protocol";
import { forOneRun } from "@postern/run";
import {
  asArguments,
  describePlan,
  forgetSaved,
  resolvePlan,
  type SettingInForce,
  savedPlace,
  unsetSaved,
} from "@postern/settings";
import { print, say } from "../say.ts";
import { shortPath, shortSize, table } from "../table.ts";

export interface ConfigFlags {
  workspace?: string;
  all?: boolean;
  json?: boolean;
}

function shown({ name, value }: SettingInForce): string {
  if (typeof value === "string") return shortPath(value);
  return typeof value === "number" && name.endsWith("Bytes") ? shortSize(value) : printable(JSON.stringify(value));
}

export async function showConfig({ workspace, all = false, json }: ConfigFlags): Promise<void> {
  const plan = forOneRun(resolvePlan("config", { workspace }, { notice: say }));
  const { project, file: savedFile } = savedPlace(workspace);
  const { configFile } = plan;
  const settings = describePlan(plan, all);
  const rows = settings.map((setting) => [printable(setting.name), printable(setting.source), shown(setting)]);
  const lines = [
    `project  ${shortPath(project)}`,
    `saved    ${existsSync(savedFile) ? shortPath(savedFile) : "nothing yet: add --save to a postern run"}`,
    `config   ${configFile ? shortPath(configFile) : "none"}`,
    "",
    table([["SETTING", "FROM", "VALUE"], ...rows]),
  ];
  await print(json ? JSON.stringify({ project, savedFile, configFile, settings }) : lines.join("\n"));
}

export async function unset(name: string | undefined, values: string[], flags: ConfigFlags): Promise<void> {
  if ((name === undefined) !== Boolean(flags.all)) {
    throw new PosternError("invalid_request", "name one setting, as in `postern config unset publish`, or pass --all");
  }
  if (name === undefined) forgetSaved(flags.workspace);
  const left = name === undefined ? {} : unsetSaved(name, values, flags.workspace);
  await print(`saved for this project: ${shellLine(asArguments(left)) || "nothing"}`);
}
