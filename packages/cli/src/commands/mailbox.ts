import { awaitWatcher, endSession, Launcher, listRequests, mailboxPath, openMailbox } from "@postern/client";
import { clip, PosternError, printable, shellLine } from "@postern/protocol";
import { print, say } from "../say.ts";
import { table } from "../table.ts";

export async function ps(flags: { mailbox?: string; all?: boolean; json?: boolean }): Promise<void> {
  const requests = listRequests(await openMailbox(mailboxPath(flags.mailbox)), flags.all === true);
  if (flags.json) return print(JSON.stringify(requests));
  const rows = [
    ["N", "STATE", "WHO", "COMMAND"],
    ...requests.map(({ n, state, exit, whoami, op, argv, id }) => [
      String(n),
      state === "ended" ? `exit ${exit ?? "?"}` : state,
      printable(clip(whoami ?? "-", 30)),
      clip(op === "run" ? shellLine(argv) : printable(id ? `(open, id ${id})` : `(${op})`), 200),
    ]),
  ];
  await print(table(rows));
  for (const what of new Set(requests.flatMap(({ waitsFor }) => waitsFor ?? []))) {
    const [first, ...others] = requests.filter(({ waitsFor }) => waitsFor === what);
    await print(`${first?.n} ${others.length > 0 ? `and ${others.length} more wait` : "waits"} for ${what}`);
  }
}

export async function cancel(target: number, flags: { mailbox?: string }): Promise<number> {
  const launcher = await Launcher.open(flags.mailbox);
  const { exit, message } = await (await launcher.submit({ op: "cancel", target })).finish();
  if (message) say(message);
  return exit;
}

export async function ping(flags: { mailbox?: string; json?: boolean }): Promise<void> {
  const host = await awaitWatcher(await openMailbox(mailboxPath(flags.mailbox)), true);
  if (host.fault) throw new PosternError("engine_unavailable", `the watcher is alive, but ${host.fault}`);
  await print(flags.json ? JSON.stringify(host) : printable(`ready: ${host.runner} runner, session ${host.session}`));
}

export async function done(code: number, flags: { mailbox?: string }): Promise<void> {
  const wrote = await endSession(await openMailbox(mailboxPath(flags.mailbox)), code);
  if (!wrote) say("the session had already ended, and keeps its first code");
}
