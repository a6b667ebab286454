import { LINK_VERSION, messageOf, type OpenRequest, requestFile, targetOf } from "@postern/protocol";
import { type Folder, isPlain } from "@postern/system";
import type { ClaimsFile, OpenClaim } from "../claims/claims-file.ts";
import { hostSecrets, type Summary, summarise, withSecrets } from "../journal/summary.ts";
import type { SandboxKind } from "../policy/specification.ts";
import type { Resumed } from "../requests/handover.ts";
import { validRequest } from "../requests/request-reader.ts";
import type { Host } from "./host.ts";

/** What becomes of the durable requests that an earlier watcher left unanswered. */
export interface Resumption {
  /** Those that go on, in the order of their claims, so each after the one that it depends on. */
  resumed: Map<number, Resumed>;
  /** Why each other one does not. */
  lost: Map<number, string>;
}

/** All that the journal will say of what a request does. */
const gist = ({ op, argv, env, cwd, home, profile, branch, sandbox, plain, durable }: Summary): string =>
  JSON.stringify([op, argv, env, cwd, home, profile, branch, sandbox, plain, durable]);

/** A claim's request, read again. Throws the reason when this watcher cannot go on with it. */
function reread(host: Host, folder: Folder, { summary: stored, record }: OpenClaim): Resumed {
  const { n, time, image } = stored;
  if (record && record.version !== LINK_VERSION) {
    throw new Error(`its guest speaks link version ${record.version} and this watcher version ${LINK_VERSION}`);
  }
  // Reading nothing checks that each is still a plain file.
  for (const part of ["out", "err"] as const) folder.read(requestFile(n, part), 0);
  const request = validRequest(folder, n, host.limits);
  const summary = withSecrets(summarise(n, request, { time, image }), hostSecrets(host.settings));
  if (!request || gist(summary) !== gist(stored)) throw new Error(`${requestFile(n, "json")} was changed or removed`);
  return { summary, request, kind: targetOf(request) === undefined ? host.kindOf(request as OpenRequest) : undefined };
}

/** Starts the host, and takes over the durable sandboxes that an earlier watcher left. The others are removed. */
export async function startAndRejoin(host: Host, folder: Folder, claimsFile: ClaimsFile) {
  const { resumed, lost }: Resumption = { resumed: new Map(), lost: new Map() };
  const lose = (n: number, cause: string) => lost.set(n, cause) && resumed.delete(n);
  for (const [n, claim] of claimsFile.open) {
    if (!claim.summary.durable || claim.result || isPlain(folder.stat(requestFile(n, "exit")))) continue;
    try {
      resumed.set(n, reread(host, folder, claim));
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
