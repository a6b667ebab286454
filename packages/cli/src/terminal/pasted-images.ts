import { randomBytes } from "node:crypto";
import { closeSync, fstatSync, readFileSync, statSync } from "node:fs";
import { homedir } from "node:os";
import { basename } from "node:path";
import { setTimeout as sleep } from "node:timers/promises";
import { filesAt, Launcher, LEASE_MS } from "@postern/client";
import { debugFailure, messageOf } from "@postern/protocol";
import { openInputFile, realPath } from "@postern/system";
import { say } from "../say.ts";

// Only a bracketed paste counts. No reply that a command can draw from the terminal holds these marks, since the
// filter of its output lets no ESC into a question.
const [PASTE_START, PASTE_END] = ["\x1b[200~", "\x1b[201~"];
const MAX_PASTE_BYTES = 16 * 1024;
/** For the rest of a paste that came in pieces. */
const REST_MS = 500;
const MAX_IMAGE_BYTES = 32 * 1024 * 1024;
const COPY_MS = 30_000;

const IMAGE_PATH = /^(?:\/|~\/|file:\/\/).*\.(?:png|jpe?g|gif|webp)$/is;
const IMAGE_START = /^(?:\x89PNG|\xff\xd8\xff|GIF8|RIFF.{4}WEBP)/s;
/** Terminals write a dropped file's path as a shell's word. */
const WORD = /(?:'[^']*'|"[^"]*"|\\.|[^ \t\r\n'"\\])+/gs;
const QUOTING = /'([^']*)'|"([^"]*)"|\\(.)/gs;

export interface ImageTarget {
  mailbox: string;
  /** The request whose sandbox it is. */
  sandbox: number;
}

/** Gives the path inside, or undefined to leave the paste as it is. */
type Copy = (path: string) => Promise<string | undefined>;

/** A path within other text is left alone: that text may have been copied from the sandbox's own screen, unread. */
async function rewritten(paste: string, copy: Copy): Promise<string> {
  const whole = paste.trim();
  const inside = IMAGE_PATH.test(whole) && (await copy(whole));
  if (inside) return paste.replace(whole, inside);
  const paths = (paste.match(WORD) ?? []).map((word) => word.replace(QUOTING, "$1$2$3"));
  if (paste.replace(WORD, "").trim() || !paths.every((path) => IMAGE_PATH.test(path))) return paste;
  // One that was tried as the whole paste would only be refused again.
  const copies = await Promise.all(paths.map((path) => (path === whole ? undefined : copy(path))));
  return paste.replace(WORD, (word) => copies.shift() ?? word);
}

/** A terminal's input, in which a paste of nothing but images' paths has the paths of their copies instead. */
export async function* withImagesCopied(keys: AsyncIterable<Buffer>, copy: Copy): AsyncGenerator<Buffer> {
  const chunks = keys[Symbol.asyncIterator]();
  let held: Buffer = Buffer.alloc(0);
  const take = (bytes: number) => {
    const taken = held.subarray(0, bytes);
    held = held.subarray(bytes);
    return taken;
  };
  try {
    for (let coming = chunks.next(); ; ) {
      const next = await (held.length > 0 ? Promise.race([coming, sleep(REST_MS, undefined, { ref: false })]) : coming);
      if (!next || next.done) {
        if (held.length > 0) yield take(held.length);
        if (next) return;
        continue;
      }
      held = Buffer.concat([held, next.value]);
      while (held.length > 0) {
        const [start, end] = [held.indexOf(PASTE_START), held.indexOf(PASTE_END)];
        if (start !== 0) yield take(start > 0 ? start : held.length);
        else if (end > 0 && end <= MAX_PASTE_BYTES) {
          const paste = take(end).subarray(PASTE_START.length);
          const text = await rewritten(paste.toString(), copy);
          const sent = text === paste.toString() ? paste : Buffer.from(text);
          yield Buffer.concat([Buffer.from(PASTE_START), sent, take(PASTE_END.length)]);
        } else if (held.length > MAX_PASTE_BYTES) yield take(held.length);
        else break;
      }
      coming = chunks.next();
    }
  } finally {
    void chunks.return?.();
  }
}

/** Undefined for what is no image on this machine. No link that a sandbox could have made is followed. */
export function readImage(written: string): { name: string; origin: string; bytes: Buffer } | undefined {
  try {
    const [, encoded] = /^file:\/\/(?:localhost)?(\/.*)/s.exec(written) ?? [];
    const path = encoded ? decodeURIComponent(encoded) : written.replace(/^~/, homedir);
    // With `..`, or a URL's `#` and `?`, a sandbox could dress one file's path up as another's, for the user to copy.
    if (!path.startsWith("/") || path.includes("/../")) return undefined;
    // Opening a named pipe would block.
    if (!statSync(path).isFile()) return undefined;
    const fd = openInputFile(path);
    using _ = { [Symbol.dispose]: () => closeSync(fd) };
    const bytes = fstatSync(fd).size <= MAX_IMAGE_BYTES && readFileSync(fd);
    if (!bytes || !IMAGE_START.test(bytes.toString("latin1", 0, 12))) return undefined;
    return { name: basename(path), origin: realPath(path), bytes };
  } catch (error) {
    return debugFailure("reading a pasted path")(error);
  }
}

export const copyingTo =
  ({ mailbox, sandbox }: ImageTarget): Copy =>
  async (path) => {
    const image = readImage(path);
    if (!image) return undefined;
    const inside = `/tmp/pasted-${randomBytes(4).toString("hex")}-${image.name.replace(/[^\w.-]+/g, "-").slice(-80)}`;
    let launcher: Launcher | undefined;
    try {
      launcher = await Launcher.open(mailbox);
      // Only the watcher knows what the sandbox is to have hidden from it.
      const files = filesAt(launcher, { sandbox, origin: image.origin, whoami: "paste", leaseMs: LEASE_MS }, ["/tmp"]);
      await files.write(inside, image.bytes, { signal: AbortSignal.timeout(COPY_MS) });
      return inside;
    } catch (error) {
      return void say(`${image.name} could not be copied in: ${messageOf(error)}`);
    } finally {
      launcher?.close();
    }
  };
