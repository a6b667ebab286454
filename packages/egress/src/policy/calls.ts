import type { IncomingMessage } from "node:http";
import { headersOf } from "../upstream/headers.ts";

/** An HTTP request, as far as rules look at it. */
export interface Call {
  /** Its own, and each that it asks the server to take in place of that. */
  methods: string[];
  /** Normalised, and without its query. */
  path: string;
}

export const METHOD_OVERRIDE = /^x[-_](http[-_])?method([-_]override)?$/;
const METHOD_PARAMETER = /^([_.]method|\$httpMethod|x-http-method(-override)?)$/i;
const MAX_DECODINGS = 4;
/** Matching takes time that grows faster than the path. */
const MAX_PATH_LENGTH = 4096;

/** Decodes the escapes of the characters that `wanted` matches. */
const decoding = (wanted: RegExp) => (text: string) =>
  text.replace(/%([0-9a-f]{2})/gi, (written, hex) => {
    const character = String.fromCharCode(Number.parseInt(hex, 16));
    return wanted.test(character) ? character : written;
  });

export const decodedOnce = decoding(/^/);
const withPlainLetters = decoding(/[\w.~-]/);
const withPlainMarks = decoding(/[!$&'()+,:;=@[\]]/);

/** The path after each round of decoding, for as long as that changes it. Undefined if it never stops. */
function decodingsOf(path: string): string[] | undefined {
  const found = new Set([path]);
  for (const text of found) if (found.add(decodedOnce(text)).size > MAX_DECODINGS) return undefined;
  return [...found];
}

/** Whether any server, however often it decodes and whichever slash it honours, could read a step upwards. */
export const climbs = (path: string): boolean =>
  decodingsOf(path)?.some((text) => /(^|[/\\])\.\.($|[/\\;?#\s\0])/.test(text)) ?? true;

/** The same path without dot segments, double slashes and needless escapes. */
export function normalPath(path: string): string {
  const written = withPlainLetters(path).split("/");
  const kept: string[] = [];
  for (const segment of written) {
    if (segment === "..") kept.pop();
    else if (segment !== "" && segment !== ".") kept.push(segment);
  }
  if (/^\.{0,2}$/.test(written.at(-1) ?? "")) kept.push("");
  return `/${kept.join("/")}`;
}

/** `target` is the path and the query that the server is to get. */
export function callOf(request: IncomingMessage, target: string): Call {
  const [path = "", query = ""] = target.split(/\?(.*)/s);
  const overrides = [
    ...headersOf(request).filter(([name]) => METHOD_OVERRIDE.test(name.toLowerCase())),
    ...[...new URLSearchParams(query.replaceAll(";", "&"))].filter(([name]) => METHOD_PARAMETER.test(name)),
  ];
  const methods = [request.method ?? "", ...overrides.map(([, method]) => method.trim().toUpperCase())];
  return { methods: [...new Set(methods)], path: normalPath(path) };
}

/** As most servers read a path: an escaped slash is part of a name. */
const strictly = (text: string): string =>
  withPlainMarks(text)
    .replace(/%[0-9a-f]{2}/gi, (written) => written.toUpperCase())
    .replaceAll("*", "%2A");

/** As the most lenient do: any slash parts two segments, and what could end a path does. */
const leniently = (text: string): string =>
  (decodingsOf(text)?.at(-1) ?? text).replace(/[?#\0].*/s, "").replace(/[/\\]+/g, "/");

function expressionFor(pattern: string, read: (text: string) => string): RegExp {
  const parts = pattern.replace(/\*$/, "**").split(/(\*+)/);
  const sources = parts.map((part) => {
    if (part.startsWith("*")) return part === "*" ? "[^/]*" : ".*";
    return read(part).replace(/\W/g, "\\$&");
  });
  return new RegExp(`^${sources.join("")}$`, "s");
}

/**
 * Whether a normalised path fits a rule's, however a server reads it. `*` stays within a segment, but `**` and a final
 * `*` take any depth.
 */
export const fitsPath = (pattern: string, path: string): boolean =>
  path.length <= MAX_PATH_LENGTH &&
  !climbs(path) &&
  [strictly, leniently].every((read) => expressionFor(pattern, read).test(read(path)));
