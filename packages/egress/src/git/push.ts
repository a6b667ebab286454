import { Denial } from "../policy/denial.ts";

const ID = "[\\da-f]{40}|[\\da-f]{64}";
// A name is bytes, of which `\s` would take some for spaces.
const UPDATE = new RegExp(`^(${ID}) (${ID}) ([!-\\xff]{1,4096})(?:\\0(.*))?$`, "s");
const SHALLOW = new RegExp(`^shallow (${ID})$`);
const MAX_UPDATES = 10_000;

export interface RefUpdate {
  ref: string;
  /** The server moves the ref only if it is still here. Undefined for a new ref. */
  from: string | undefined;
  /** Undefined for a deletion. */
  to: string | undefined;
}

export interface Push {
  updates: RefUpdate[];
  capabilities: string[];
  /** Where in the request the pack starts. */
  packAt: number;
}

export const FLUSH = "0000";

/** One line of git's wire format, as Latin-1 text. */
export const pktLine = (text: string): string => (text.length + 4).toString(16).padStart(4, "0") + text;

/** The lines up to the next flush, and what follows it. Undefined when the bytes hold no such thing. */
function readSection(bytes: Buffer): { lines: string[]; rest: Buffer } | undefined {
  const lines: string[] = [];
  for (let at = 0; ; ) {
    const digits = bytes.toString("latin1", at, at + 4);
    if (digits === FLUSH) return { lines, rest: bytes.subarray(at + 4) };
    const end = at + Number.parseInt(digits, 16);
    if (!/^[\da-f]{4}$/i.test(digits) || end <= at + 4 || end > bytes.length) return undefined;
    lines.push(bytes.toString("latin1", at + 4, end).replace(/\n$/, ""));
    at = end;
  }
}

const unlessZero = (id: string): string | undefined => (/^0+$/.test(id) ? undefined : id);

/** Reads the start of a request to `git-receive-pack`. Whatever it does not fully understand is refused. */
export function parsePush(head: Buffer): Push {
  const unreadable = () =>
    new Denial("bad_request", "this push cannot be checked: push without --signed, or fewer refs");
  const commands = readSection(head);
  if (!commands || commands.lines.length > MAX_UPDATES) throw unreadable();
  const capabilities: string[] = [];
  const updates = commands.lines
    .filter((line) => !SHALLOW.test(line))
    .map((line) => {
      const [, from, to, ref, offered] = UPDATE.exec(line) ?? [];
      if (!from || !to || !ref || from.length !== to.length) throw unreadable();
      if (offered && capabilities.length === 0) capabilities.push(...offered.split(" ", 100));
      return { ref, from: unlessZero(from), to: unlessZero(to) };
    });
  const pack = capabilities.includes("push-options") ? readSection(commands.rest)?.rest : commands.rest;
  if (!pack) throw unreadable();
  return { updates, capabilities, packAt: head.length - pack.length };
}

/** A server's list of refs, which now also asks for packs that git can read without the rest of the repository. */
export function withNoThin(advertisement: Buffer): Buffer {
  const refs = readSection(advertisement)?.rest ?? Buffer.alloc(0);
  const [first] = readSection(refs)?.lines ?? [];
  if (!first?.includes("\0")) return advertisement;
  const rest = refs.subarray(Number.parseInt(refs.toString("latin1", 0, 4), 16));
  const service = advertisement.subarray(0, -refs.length);
  return Buffer.concat([service, Buffer.from(pktLine(`${first} no-thin\n`), "latin1"), rest]);
}

/** The names in a server's list of refs. Undefined when it is no such list. */
export function advertisedRefs(advertisement: Buffer): Set<string> | undefined {
  const refs = readSection(advertisement)?.rest;
  const lines = refs && readSection(refs)?.lines;
  return lines && new Set(lines.map((line) => line.split(/[ \0]/)[1] ?? ""));
}

/** The reply with which git shows each ref as rejected, and why. */
export function rejection({ updates, capabilities }: Push, reasons: Map<string, string>): Buffer {
  const reasonOf = (ref: string) => reasons.get(ref) ?? "another ref in this push is refused";
  const lines = ["unpack ok\n", ...updates.map(({ ref }) => `ng ${ref} postern: ${reasonOf(ref)}\n`)];
  const report = [...lines.map(pktLine), FLUSH];
  const framed = capabilities.includes("side-band-64k")
    ? [...report.map((line) => pktLine(`\x01${line}`)), FLUSH]
    : report;
  return Buffer.from(framed.join(""), "latin1");
}
