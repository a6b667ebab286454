import {
  asPosternError,
  DocumentError,
  PosternError,
  parseDocument,
  parseRequest,
  type Request,
  requestFile,
} from "@postern/protocol";
import type { Limits } from "@postern/settings";
import { type Folder, IrregularFile, isShareFault } from "@postern/system";
import type { Summary } from "../journal/summary.ts";

export interface Refusal {
  reason: PosternError;
  /** What could still be made out. */
  known?: Pick<Summary, "whoami" | "last">;
  /** The file's size, when the fault may only be that it is still being written. */
  unfinishedAt?: number;
}

function salvage(document: unknown): NonNullable<Refusal["known"]> {
  const { whoami, last } = Object(document);
  return { whoami: typeof whoami === "string" ? whoami.slice(0, 200) : undefined, last: last === true };
}

/** What `req-N.json` holds now; undefined when it is not there. Throws only a fault of the share. */
export function readRequest(folder: Folder, n: number, limits: Limits): Request | Refusal | undefined {
  const name = requestFile(n, "json");
  let size = 0;
  let document: unknown;
  try {
    const found = folder.read(name, limits.requestBytes);
    if (!found) return undefined;
    size = found.size;
    if (size > limits.requestBytes) {
      const message = `${name} is larger than limits.requestBytes (${limits.requestBytes}): pass large data on stdin`;
      throw new PosternError("invalid_request", message);
    }
    document = parseDocument(found.bytes, limits.requestDepth);
    return parseRequest(document);
  } catch (error) {
    if (isShareFault(error)) throw error;
    if (error instanceof DocumentError) {
      const limit = error.message.startsWith("nests") ? " (limits.requestDepth): flatten it" : "";
      const reason = new PosternError("invalid_request", `${name} ${error.message}${limit}`);
      return { reason, ...(error.unfinished && { unfinishedAt: size }) };
    }
    // Publishing with link() leaves two names for a moment.
    if (error instanceof IrregularFile && error.hardLinked) return { reason: error, unfinishedAt: 1 };
    return { reason: asPosternError(error, "invalid_request"), known: salvage(document) };
  }
}
