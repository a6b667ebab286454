import type { Readable } from "node:stream";
import type { Settings } from "@postern/egress/settings";
import { PosternError } from "@postern/protocol/errors";

// Settings reach the egress container as one line on its stdin, so no key is in a file or in `docker inspect`.
// Both ends are the same build, so the form is private.

export const handoverLine = (settings: Settings): string => `${JSON.stringify(settings)}\n`;

export async function receiveSettings(stdin: Readable): Promise<Settings> {
  let text = "";
  for await (const chunk of stdin.setEncoding("utf8").iterator({ destroyOnReturn: false })) {
    text += chunk;
    if (text.endsWith("\n")) break;
  }
  try {
    return JSON.parse(text);
  } catch {
    // The parser's own message would quote the text.
    throw new PosternError("invalid_config", "--handover is for `postern run`, which sent no settings: leave it out");
  }
}
