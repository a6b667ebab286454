import { LINK_VERSION, messageOf, type OpenRequest, requestFile, targetOf } from "@postern/protocol";
import { isPlain } from "@postern/system";
import type { HeldMailbox } from "../claims/claims.ts";
import type { OpenClaim } from "../claims/claims-file.ts";
import type { SandboxKind } from "../policy/specification.ts";
import type { Resumed } from "../requests/handover.ts";
import type { Host } from "./host.ts";
import { reread } from "./recovery.ts";

/** Throws the reason when this watcher cannot go on with the claim. */
function resume(host: Host, mailbox: HeldMailbox, { summary, record }: OpenClaim): Resumed {
  if (record && record.version !== LINK_VERSION) {
    throw new Error(`its guest speaks link version ${record.version} and this watcher version ${LINK_VERSION}`);
  }
  // Reading nothing checks that each is still a plain file.
  for (const part of ["out", "err"] as const) mailbox.folder.read(requestFile(summary.n, part), 0);
  const again = reread(mailbox, summary);
  if (!again?.request.durable) throw new Error(`${requestFile(summary.n, "json")} was changed or removed`);
  return {
    ...again,
    kind: targetOf(again.request) === undefined ? host.kindOf(again.request as OpenRequest) : undefined,
  };
}

/**
 * Starts the host, and takes over the durable sandboxes that an earlier watcher left. The others are removed. Gives the
 * durable requests that go on, each after the one that it depends on, and for each other one why it is `lost`.
 */
export async function startAndRejoin(host: Host, mailbox: HeldMailbox) {
  const { folder, claimsFile } = mailbox;
  const [resumed, lost] = [new Map<number, Resumed>(), new Map<number, string>()];
  const lose = (n: number, cause: string) => lost.set(n, cause) && resumed.delete(n);
  for (const [n, claim] of claimsFile.open) {
    if (!claim.summary.durable || claim.result || isPlain(folder.stat(requestFile(n, "exit")))) continue;
    try {
      resumed.set(n, resume(host, mailbox, claim));
    } catch (error) {
      lose(n, messageOf(error));
    }
  }

  const recordOf = (n: number) => claimsFile.open.get(n)?.record;
  const spared = [...resumed.keys()].flatMap((n) => recordOf(n) ?? []);
  const sandboxes = await host.start(claimsFile.holder.label, spared);
  async function rejoin([n, one]: [number, Resumed]): Promise<void> {
    const record = recordOf(n);
    try {
      if (record) one.sandbox = await sandboxes.rejoin(record, one.kind as SandboxKind);
      one.sandbox?.link.open({ kind: "forget", except: [...resumed.keys()] });
    } catch (error) {
      lose(n, `its sandbox has ended, as it does after limits.orphanMs with no watcher (${messageOf(error)})`);
    }
  }
  await Promise.all([...resumed].map(rejoin));

  for (const [n, one] of resumed) {
    const holder = "sandbox" in one.request ? one.request.sandbox : undefined;
    if (holder === undefined) continue;
    one.kind = resumed.get(holder)?.kind;
    if (!one.kind) lose(n, lost.get(holder) ?? "its sandbox was closed");
  }
  return { sandboxes, resumed, lost };
}
