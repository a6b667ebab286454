import {
  flagValues,
  isSecretName,
  type LabelledValue,
  LONGEST_LABEL,
  labelledValues,
  SHORTEST_SECRET,
} from "./secrets.ts";

export const MASK = "***";

/** No piece of a secret is longer than this, which bounds what a cut in the output can leave of one. */
const LONGEST_PIECE = 256;
const MOST_PIECES = 512;
/** How far into a variable's value other secrets are looked for. */
const MOST_SEARCHED = 32 * 1024;

const URL_CREDENTIALS = /(?<=\w:\/\/)([^\s/?#:@'"]*:)?([^\s/?#'"]+)(?=@)/g;
/** Where a URL has a user and no password, only something long is taken for a token: `git@` is none. */
const SHORTEST_BARE_TOKEN = 16;
/** `API_KEY=`, `--token=` or `?token=`. */
const ASSIGNED_NAME = /(?<![\w-])([A-Z][A-Z\d_]*|--[\w-]+|(?<=[?&])\w+)=/g;
/**
 * Where a value ends depends on who reads it, so each reading is masked: as a token, in either kind of quotes, and as
 * a shell's word. None takes a shell expression for a value, nor the quote that closes `grep 'API_KEY='`.
 */
const VALUES = [
  /^["']?([\w+/.~=@%:-]+)/,
  /^'(?![\s;&|<>),])([^']+)'/,
  /^"(?![\s;&|<>),$`])([^"]+)"/,
  /^(?!\$)([^\s'"`;&|<>()]+)/,
];
/** A flag that is a whole argument has been through the shell already, so all the rest of it is the value. */
const WHOLE_FLAG = /^(--[\w-]+)=(.+)/s;

const isCredential = (user: string | undefined, value: string) => Boolean(user) || value.length >= SHORTEST_BARE_TOKEN;

/** Masks the password in each URL, however short. */
const maskUrls = (text: string): string =>
  text.replace(URL_CREDENTIALS, (whole, user, value) => (isCredential(user, value) ? `${user ?? ""}${MASK}` : whole));

function* secretsWithin(text: string): Generator<string> {
  for (const [, user, value = ""] of text.matchAll(URL_CREDENTIALS)) if (isCredential(user, value)) yield value;
  for (const { start, end, secret } of flagValues(text)) if (secret) yield text.slice(start, end);
  const [, flag, rest = ""] = WHOLE_FLAG.exec(text) ?? [];
  if (flag && isSecretName(flag)) yield rest;
  let readUpTo = 0;
  for (const { 0: whole, 1: name = "", index } of text.matchAll(ASSIGNED_NAME)) {
    // Names within a long value are passed over, or a text of nothing but names would take quadratic time.
    if (index < readUpTo || !isSecretName(name)) continue;
    const after = text.slice(index + whole.length);
    const values = VALUES.flatMap((pattern) => pattern.exec(after)?.[1] ?? []);
    const longest = Math.max(0, ...values.map(({ length }) => length));
    if (longest > LONGEST_PIECE) readUpTo = index + longest;
    yield* values;
  }
}

/** A line at a time, since a terminal changes line ends. */
function* piecesOf(secret: string): Generator<string> {
  for (const [untrimmed] of secret.matchAll(/[^\r\n]+/g)) {
    const line = untrimmed.trim();
    for (let at = 0; at < line.length && line.length >= SHORTEST_SECRET; at += LONGEST_PIECE) {
      yield line.slice(0, at + LONGEST_PIECE).slice(-LONGEST_PIECE);
    }
  }
}

/** Where the secret starts in each word that is a flag's value. It has been through a shell, so all the rest is secret. */
function flagValueStarts(argv: string[]): (number | undefined)[] {
  const starts = [...flagValues(argv.join(" "))].map(({ start }) => start);
  let next = 0;
  return argv.map((word) => {
    const from = next;
    next += word.length + 1;
    const start = starts.find((at) => at >= from && at < from + word.length);
    if (start === undefined || /^(-|\/\/)/.test(word.slice(start - from))) return undefined;
    // In a script or a list of options, a shell's rules say where the value ends.
    return /\s|=-/.test(word.slice(0, start - from)) ? undefined : start - from;
  });
}

/** The texts to mask wherever they show up: values of secret-looking variables, and credentials within any value or word. */
export function findSecrets(variables: [name: string, value: string][], argv: string[] = []): string[] {
  const pieces = new Set<string>();
  const named = variables.flatMap(([name, value]) => (isSecretName(name) ? [value] : []));
  const flagged = flagValueStarts(argv).flatMap((start, at) =>
    start === undefined ? [] : (argv[at]?.slice(start) ?? []),
  );
  const texts = [...argv, ...variables.map(([, value]) => value.slice(0, MOST_SEARCHED))];
  for (const secret of [...named, ...flagged, ...texts.flatMap((text) => [...secretsWithin(text)])]) {
    for (const piece of piecesOf(secret)) if (pieces.add(piece).size === MOST_PIECES) return [...pieces];
  }
  return [...pieces];
}

/** A labelled value is held until it ends, or is this long. */
const LONGEST_VALUE = 8192;

/**
 * Masks the given secrets, and labelled ones, in text that comes in pieces. It holds back only an ending that could be
 * the start of one.
 */
export class Masker {
  readonly #secrets: readonly string[];
  #held = "";
  /** The end of what came before that, where a label may be. */
  #before = "";
  /** How much of what is held belongs to a mask that has been given out. */
  #covered = 0;

  constructor(secrets: readonly string[]) {
    this.#secrets = secrets;
  }

  /** How many characters have been pushed and not yet given out. */
  get heldLength(): number {
    return this.#held.length;
  }

  push(piece: string, last = false): string {
    const text = this.#held + piece;
    const labelled = this.#labelled(text);
    const cut = last ? text.length : this.#firstUnfinished(text, labelled);
    let masked = "";
    let at = this.#covered;
    for (const [start, end] of this.#occurrences(text, labelled)) {
      if (start >= cut) break;
      if (start >= at) masked += text.slice(at, start) + MASK;
      at = Math.max(at, end);
    }
    this.#before = (this.#before + text.slice(Math.max(0, cut - LONGEST_LABEL), cut)).slice(-LONGEST_LABEL);
    this.#held = text.slice(cut);
    this.#covered = Math.max(0, at - cut);
    return masked + text.slice(at, cut);
  }

  #labelled(text: string): LabelledValue[] {
    const { length } = this.#before;
    return labelledValues(this.#before + text)
      .filter(({ start }) => start >= length)
      .map((value) => ({ ...value, start: value.start - length, end: value.end - length }));
  }

  #occurrences(text: string, labelled: LabelledValue[]): [start: number, end: number][] {
    const found = labelled.flatMap<[number, number]>(({ start, end, secret }) => (secret ? [[start, end]] : []));
    for (const secret of this.#secrets) {
      for (let at = text.indexOf(secret); at >= 0; ) {
        const end = at + secret.length;
        found.push([at, end]);
        // Of the occurrences that overlap this one, the last covers the others.
        const overlapping = text.lastIndexOf(secret, end);
        at = overlapping > at ? overlapping : text.indexOf(secret, end);
      }
    }
    return found.sort(([one], [other]) => one - other);
  }

  #firstUnfinished(text: string, labelled: LabelledValue[]): number {
    const unfinished = labelled.filter(({ start, open }) => open && text.length - start < LONGEST_VALUE);
    let first = Math.min(text.length, ...unfinished.map(({ start }) => start));
    for (const secret of this.#secrets) {
      const initial = secret.charAt(0);
      let at = text.indexOf(initial, text.length - secret.length + 1);
      while (at >= 0 && at < first && !secret.startsWith(text.slice(at))) at = text.indexOf(initial, at + 1);
      if (at >= 0) first = Math.min(first, at);
    }
    return first;
  }
}

export const mask = (text: string, secrets: readonly string[]): string => new Masker(secrets).push(text, true);

/** Masks a whole value or word, in which a URL's token can be told from a user's name. */
export const maskValue = (text: string, secrets: readonly string[]): string => mask(maskUrls(text), secrets);

/** A command as it may be stored. `secrets` are those of `findSecrets`, if its variables are known too. */
export function maskCommand(argv: string[], secrets: readonly string[] = findSecrets([], argv)): string[] {
  const starts = flagValueStarts(argv);
  return argv.map((word, at) => maskValue(starts[at] === undefined ? word : word.slice(0, starts[at]) + MASK, secrets));
}
