import { sourceOf } from "@postern/settings";
import type { RunOptions } from "../run-options.ts";
import { planRun } from "../run-settings.ts";

export type SavingFlags = RunOptions;

/** Superseded by `planRun`. */
export async function withSaved<Flags extends SavingFlags>(
  argv: string[],
  typed: Flags,
  notice: (message: string) => void,
) {
  const { plan, flags, save } = planRun(argv, typed, notice);
  const saved: Record<string, unknown> = {};
  for (const { name, part, value, source } of plan.given) {
    if (source !== "saved" && source !== "flag") continue;
    const key = name === "limits" ? "limit" : name === "hosts" ? "addHost" : name;
    const entry = name === "limits" ? `${part}=${value}` : value;
    saved[key] = part === undefined ? value : [...((saved[key] as unknown[]) ?? []), entry];
  }
  const savedPorts = plan.publish.filter((entry) => sourceOf(plan, "publish", entry) === "saved");
  return { argv: plan.command, flags: { ...flags, ...saved, savedPorts }, save };
}
