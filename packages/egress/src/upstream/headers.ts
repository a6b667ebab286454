import type { IncomingMessage } from "node:http";

export type Header = [name: string, value: string];

const HOP_BY_HOP = new Set([
  "connection",
  "http2-settings",
  "keep-alive",
  "proxy-authenticate",
  "proxy-authorization",
  "proxy-connection",
  "te",
  "trailer",
  "transfer-encoding",
  "upgrade",
]);

export const tokensOf = (value: string | undefined): string[] =>
  (value ?? "")
    .split(",")
    .map((token) => token.trim().toLowerCase())
    .filter(Boolean);

export const headersOf = ({ rawHeaders }: IncomingMessage): Header[] =>
  rawHeaders.flatMap((name, at): Header[] => (at % 2 === 0 ? [[name, rawHeaders[at + 1] ?? ""]] : []));

export const without = (headers: Header[], unwanted: (lowerCaseName: string) => boolean): Header[] =>
  headers.filter(([name]) => !unwanted(name.toLowerCase()));

/** The headers that are meant for the far end, in their order and spelling. */
export function endToEnd(message: IncomingMessage): Header[] {
  const listed = new Set(tokensOf(message.headers.connection));
  return without(headersOf(message), (name) => HOP_BY_HOP.has(name) || listed.has(name));
}

const DETOURS = /^(forwarded|x-forwarded-.*|x-host|x-original-.*|x-rewrite-url|x-http-host-override)$/;

/** Without the headers that can talk a front end into another host or path. Some servers read `_` as a hyphen. */
export const withoutDetours = (headers: Header[]): Header[] =>
  without(headers, (name) => DETOURS.test(name.replaceAll("_", "-")));

/** After a Content-Length, Node decodes a Content-Disposition as UTF-8, and then refuses or alters its file name. */
export const lengthLast = (headers: Header[]): Header[] => [
  ...without(headers, (name) => name === "content-length"),
  ...without(headers, (name) => name !== "content-length"),
];

/** Headers as `http.request` takes them, with the values of a repeated name together. */
export function grouped(headers: Header[]): Record<string, string | string[]> {
  const groups = new Map<string, [string, string | string[]]>();
  for (const [name, value] of headers) {
    const group = groups.get(name.toLowerCase());
    groups.set(name.toLowerCase(), group ? [group[0], [group[1], value].flat()] : [name, value]);
  }
  return Object.fromEntries(groups.values());
}

export const messageHead = (firstLine: string, headers: Header[]): Buffer =>
  Buffer.from(`${firstLine}\r\n${headers.map(([name, value]) => `${name}: ${value}\r\n`).join("")}\r\n`, "latin1");

/** Node takes off chunking and no other transfer coding, so a body with another cannot be passed on or read. */
export const hasForeignCoding = (message: IncomingMessage): boolean =>
  tokensOf(message.headers["transfer-encoding"]).some((coding) => coding !== "chunked");

export const hasBody = ({ headers }: IncomingMessage): boolean =>
  headers["transfer-encoding"] !== undefined || Number(headers["content-length"] ?? 0) > 0;
