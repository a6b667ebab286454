// What a sandbox has in place of a secret, and which parts of a dotenv file or an .npmrc get one.

import { createHash } from "node:crypto";
import { readdirSync, readFileSync, statSync } from "node:fs";
import { join } from "node:path";
import { tolerate } from "@postern/protocol";
import { isDotenvFile, isSecretName, looksRandom, looksSecret } from "./secrets.ts";

export const PLACEHOLDER_MARK = "postern-withheld-";
const PLACEHOLDER = /postern-withheld-(\w{1,100})-[\da-f]{16}/g;

/** It says nothing of the value, so a watcher and a proxy agree on it with no word between them. */
export function placeholderFor(name: string, variant = ""): string {
  const check = createHash("sha256").update(`${name} ${variant}`).digest("hex").slice(0, 16);
  return `${PLACEHOLDER_MARK}${name.replace(/\W/g, "_").slice(-100)}-${check}`;
}

export const placeholdersIn = (text: string): { placeholder: string; name: string }[] =>
  text.includes(PLACEHOLDER_MARK)
    ? [...text.matchAll(PLACEHOLDER)].map(([placeholder, name = ""]) => ({ placeholder, name }))
    : [];

/** A part of a file's text that a placeholder could stand for. One part may lie within an earlier one. */
export interface Slot {
  name: string;
  start: number;
  text: string;
  placeholder: string;
  /** Whether it is a secret by its name or its shape. */
  secret: boolean;
}

const QUOTED = /"(?:\\[\s\S]|[^"\\])*"|'[^']*'|`[^`]*`/y;
/** Up to the value. The text has one character for each byte, so a byte order mark is three. */
const ASSIGNMENT =
  /^(?:\xef\xbb\xbf)?[ \t]*(?:([#;])[#; \t]*)?(?:export[ \t]+)?(?:([\w.-]+):[ \t]+|([^\s=#;]+)[ \t]*=[ \t]*)/gm;
const UNQUOTED =
  /-----BEGIN [A-Z ]*-----(?:\r?\n[^\r\n#]*?){1,200}?-----END [A-Z ]*-----|(?!#(?:\s|$)).*?(?=[ \t]#|$)/my;
const LINE_END = /[ \t]*([#;]|$)/my;
const WORD = /[\w+/=.-]{8,}/g;

const URL_PARTS = /^([a-z][\w+.:-]*:\/\/)(?:([^/@:]*:(?!\d+\/).*|[^/]*)@)?([^/?#;]*[/?#;]?)(.*)$/i;
const LOOPBACK = /^((.+\.)?localhost|127(\.\d+){3}|0\.0\.0\.0|\[::1\])(:\d+)?[/?#;]?$/i;
/** Nothing, a switch, a small amount, or what another variable or a command gives. */
const HOLDS_NOTHING = /^(|true|false|yes|no|on|off|null|none|\d{1,3}[a-z]{0,2}|\$\{\w+\??\}|\$\([^()]*\))$/i;
const VARIABLE = /^\$[A-Z_][A-Z\d_]*$/;
/** With such an ending, `AUTH_PORT` or `JWT_EXPIRES_IN` is a setting about a secret. */
const DESCRIBES =
  /[_-](ur[il]|host|domain|port|endpoint|issuer|audience|provider|driver|type|mode|method|alg(orithm)?|(user)?name|user|email|region|header|prefix|ttl|timeout|lifetime|age|expir[a-z]*|in|ms|seconds|minutes|hours|days|length|rounds|samesite|scopes?)$/i;
const ALSO_SECRET = /(^|_)(pw|salt|pepper|seed|mnemonic)$/i;

const holdsSomething = (text: string): boolean =>
  !HOLDS_NOTHING.test(text) && !VARIABLE.test(text) && text.replace(PLACEHOLDER, "") !== "";

const hasSecretShape = (text: string): boolean => {
  const rest = text.replace(PLACEHOLDER, "");
  return looksSecret(rest, {}) || rest.split(/[^\w+=-]/).some(looksRandom) || (rest[0] !== "/" && looksRandom(rest));
};

interface Assignment {
  key: string;
  start: number;
  text: string;
  inComment: boolean;
}

function* assignmentsIn(text: string): Generator<Assignment> {
  const at = (pattern: RegExp, place: number) => Object.assign(pattern, { lastIndex: place }).exec(text)?.[0];
  const finder = new RegExp(ASSIGNMENT);
  for (let found = finder.exec(text); found; found = finder.exec(text)) {
    const [, comment, beforeColon, key = beforeColon ?? ""] = found;
    const begin = finder.lastIndex;
    const quoted = at(QUOTED, begin);
    const isQuoted = quoted && at(LINE_END, begin + quoted.length) !== undefined && !(comment && quoted.includes("\n"));
    const value = isQuoted ? quoted.slice(1, -1) : (at(UNQUOTED, begin) ?? "").replace(/(?<![ \t])[ \t]+$/, "");
    const isProse = comment && beforeColon && value.includes(" ");
    // The last line of a key in base64 ends in `=`.
    if (isProse || (!isQuoted && /^=*$/.test(value) && looksRandom(key))) continue;
    const start = begin + (isQuoted ? 1 : 0);
    finder.lastIndex = start + value.length;
    yield { key, start, text: value, inComment: Boolean(comment) };
  }
}

/** The whole value first. An address keeps its scheme and host, so that programs still take it for one. */
function partsOf(name: string, value: string): [variant: string, offset: number, text: string, secret: boolean][] {
  const [, scheme, login = "", host = "", rest = ""] = URL_PARTS.exec(value) ?? [];
  const isNamed = (isSecretName(name) || ALSO_SECRET.test(name)) && !DESCRIBES.test(name);
  if (!scheme) return [["", 0, value, holdsSomething(value) && (isNamed || hasSecretShape(value))]];
  const isLocal = LOOPBACK.test(host) && !value.includes("://", scheme.length);
  const password = login.slice(login.indexOf(":") + 1) || login;
  const isUserOnly = password === login && !login.includes(":") && !/^http/i.test(scheme) && !looksRandom(login);
  const isRestSecret = /webhook/i.test(name) || hasSecretShape(rest);
  return [
    ["", 0, value, false],
    [
      "login",
      scheme.length + login.length - password.length,
      password,
      !isLocal && !isUserOnly && holdsSomething(password),
    ],
    ["path", value.length - rest.length, rest, !isLocal && holdsSomething(rest) && isRestSecret],
  ];
}

/**
 * The slots of a dotenv file or an .npmrc, in order. `text` has one character for each byte. The value that a name has
 * in the end gets `placeholderFor(name)`.
 */
export function slotsIn(text: string): Slot[] {
  const assignments = [...assignmentsIn(text)];
  const last = new Map(assignments.filter(({ inComment }) => !inComment).map((one) => [one.key, one]));
  const counts = new Map<string, number>();
  const numbered = (key: string) => `${key} ${counts.set(key, (counts.get(key) ?? 0) + 1).get(key)}`;
  const values = assignments.flatMap((one) => {
    // In an .npmrc, a registry's address comes before the setting's name.
    const name = one.key.slice(one.key.lastIndexOf(":") + 1) || "value";
    const which = last.get(one.key) !== one ? numbered(one.key) : name === one.key ? "" : one.key;
    return partsOf(name, one.text).map(([variant, offset, part, secret]) => {
      return {
        name,
        start: one.start + offset,
        text: part,
        placeholder: placeholderFor(name, which + variant),
        secret,
      };
    });
  });
  // What is left are comments, names, and lines that are no assignments.
  const secrets = new Set(values.flatMap(({ text, secret }) => (secret ? text : [])));
  const words = [...assignments, { start: text.length }].flatMap(({ start }, at) => {
    const before = assignments[at - 1];
    const from = before ? before.start + before.text.length : 0;
    const gap = text.slice(from, start).replace(/(?<!\w)\w+[ \t]*=[ \t]*["'`]?$/, "");
    return [...gap.matchAll(WORD)]
      .filter(([word]) => secrets.has(word) || hasSecretShape(word))
      .map(({ 0: word, index }) => {
        return {
          name: "text",
          start: from + index,
          text: word,
          placeholder: placeholderFor("text", numbered("")),
          secret: true,
        };
      });
  });
  return [...values, ...words].filter((slot) => slot.text).sort((one, other) => one.start - other.start);
}

/** The text with these of its slots replaced. */
export function withPlaceholdersAt(text: string, slots: Slot[]): string {
  let [masked, done] = ["", 0];
  for (const { start, text: value, placeholder } of slots) {
    if (start < done) continue;
    masked += text.slice(done, start) + placeholder;
    done = start + value.length;
  }
  return masked + text.slice(done);
}

const MOST_DOTENV_BYTES = 1024 * 1024;
const UNREADABLE = ["ENOENT", "ENOTDIR", "EACCES", "EPERM", "ELOOP"];

/** The dotenv files in a folder and `depth` folders down, by their paths from it, with one character for each byte. */
export function readDotenvFiles(folder: string, depth: number, below = ""): [file: string, text: string][] {
  try {
    return readdirSync(join(folder, below), { withFileTypes: true }).flatMap((entry) => {
      const file = join(below, entry.name);
      if (entry.isDirectory()) {
        return depth > 0 && !/^(\.|node_modules$)/.test(entry.name) ? readDotenvFiles(folder, depth - 1, file) : [];
      }
      return isDotenvFile(entry.name)
        ? readIfSmall(join(folder, file)).map((text): [string, string] => [file, text])
        : [];
    });
  } catch (error) {
    return tolerate(...UNREADABLE)(error) ?? [];
  }
}

function readIfSmall(path: string): string[] {
  try {
    const stats = statSync(path);
    return stats.isFile() && stats.size <= MOST_DOTENV_BYTES ? [readFileSync(path, "latin1")] : [];
  } catch (error) {
    return tolerate(...UNREADABLE)(error) ?? [];
  }
}

/** The distinct values that a variable has in a work tree's dotenv files, each with a file that gives it. */
export function dotenvValues(workspace: string, name: string): { file: string; value: string }[] {
  const files = new Map<string, string>();
  for (const [file, text] of readDotenvFiles(workspace, 2)) {
    const value = slotsIn(text).find(({ placeholder }) => placeholder === placeholderFor(name))?.text ?? "";
    if (value && !value.includes(PLACEHOLDER_MARK) && !files.has(value)) files.set(value, file);
  }
  return [...files].map(([value, file]) => ({ file, value: Buffer.from(value, "latin1").toString() }));
}
