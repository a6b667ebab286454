import { X509Certificate } from "node:crypto";
import { createReadStream } from "node:fs";
import { codeOf, debugFailure, decodeText, messageOf, PosternError, quote, userPath } from "@postern/protocol";
import { openInputFile } from "@postern/system";

// The files that the proxy's settings name. Each is read once, when the proxy is made.

const MAX_FILE_BYTES = 4 * 1024 * 1024;

const READ_FAULTS: Record<string, string> = {
  EACCES: "cannot be read by this user: check its permissions",
  EISDIR: "is a folder: name a file",
  ELOOP: "is reached through a link that a sandbox could have made: name the file itself",
  ENOTDIR: "is reached through a file, or a link that a sandbox could have made: check the path",
  ENOENT: "does not exist: check the path",
  not_a_file: "is no plain file, and a sandbox can write there: replace it",
};

/** Reads a file and interprets it. Any fault is reported as a sentence that starts with `subject`. */
export async function load<T>(subject: string, path: string, interpret: (bytes: Buffer) => T): Promise<T> {
  try {
    const file = createReadStream("", { fd: openInputFile(userPath(path)), end: MAX_FILE_BYTES });
    const bytes = Buffer.concat(await file.toArray());
    if (bytes.length > MAX_FILE_BYTES) throw new Error("is larger than 4 MiB: check the path");
    return interpret(bytes);
  } catch (error) {
    const code = codeOf(error);
    const fault = code ? (READ_FAULTS[code] ?? `cannot be read (${code}): check the path`) : messageOf(error);
    throw new PosternError("invalid_config", `${subject} ${fault}`);
  }
}

/** A key that can go in a header. Undefined for an empty text. */
export function checkedKey(text: string, source: string): string | undefined {
  const key = text.trim();
  if (/^[ -~]{0,8192}$/.test(key)) return key || undefined;
  throw new PosternError("invalid_config", `${source} does not hold a key: give one line of printable ASCII`);
}

/** The key in a file, or in the part of its text that `pick` gives. */
export const loadKeyFile = async (subject: string, path: string, pick = (text: string): string | undefined => text) =>
  checkedKey(pick(await load(subject, path, decodeText)) ?? "", subject);

function certificatesIn(bytes: Buffer): string[] {
  const blocks = decodeText(bytes).match(/-----BEGIN CERTIFICATE-----[^-]+-----END CERTIFICATE-----/g);
  if (!blocks) throw new Error("holds no certificate: give a PEM file");
  try {
    return blocks.map((block) => new X509Certificate(block).toString());
  } catch {
    throw new Error("holds a damaged certificate: export it again as PEM");
  }
}

/** Those of `files`, and of NODE_EXTRA_CA_CERTS. As for Node itself, it is no fault if the latter cannot be used. */
export async function loadCertificates(files: readonly string[], env: NodeJS.ProcessEnv): Promise<string[]> {
  const named = files.map((path) => load(`the CA file ${quote(path)}`, path, certificatesIn));
  const path = env.NODE_EXTRA_CA_CERTS;
  const extra = path ? load("NODE_EXTRA_CA_CERTS", path, certificatesIn).catch(debugFailure("read authorities")) : [];
  return (await Promise.all([...named, extra])).flatMap((certificates) => certificates ?? []);
}
