import { describeRequest, mailboxPath, openMailbox } from "@postern/client";
import { EXIT_POSTERN, PosternError, requestFile } from "@postern/protocol";
import { attachTo } from "../attachment.ts";
import { say } from "../say.ts";

export async function attach(
  n: number,
  flags: { mailbox?: string; stdin: boolean; clipboard?: boolean },
): Promise<number> {
  const mailbox = mailboxPath(flags.mailbox);
  const folder = await openMailbox(mailbox);
  const target = describeRequest(folder, n);
  if (!target) throw new PosternError("invalid_request", `there is no request ${n}: see \`postern ps --all\``);
  if (target.state === "ended" && !folder.stat(requestFile(n, "out"))) {
    say(`request ${n} has ended, and its launcher has collected the output`);
    return target.exit ?? 0;
  }
  const { terminal, keepBytes, durable } = target;
  const stdin = flags.stdin && target.stdin;
  const { clipboard } = flags;
  const code = await attachTo(mailbox, { n, role: "other", stdin, terminal, keepBytes, durable, clipboard });
  if (typeof code !== "object") return code ?? EXIT_POSTERN;
  say(`left request ${n} running`);
  return code.left;
}
