import { printable } from "@postern/protocol";
import { type Check, diagnose } from "@postern/run";
import { resolvePlan } from "@postern/settings";
import { paint, print, say } from "../say.ts";
import { untilStopped } from "../stop-signal.ts";

const [RED, GREEN] = [31, 32];

const line = ({ name, ok, remedy }: Check): string =>
  ok
    ? `${paint(process.stdout, GREEN, "ok")}    ${name}`
    : `${paint(process.stdout, RED, "FAIL")}  ${name}\n      ${printable(remedy ?? "")}`;

export const doctor = (flags: { json?: boolean }): Promise<number> =>
  untilStopped(async (signal) => {
    const plan = resolvePlan("doctor", flags, { notice: say });
    const checks = await diagnose(plan, plan.profile, { notice: say, signal });
    await print(flags.json ? JSON.stringify(checks) : checks.map(line).join("\n"));
    return checks.every(({ ok }) => ok) ? 0 : 1;
  });
