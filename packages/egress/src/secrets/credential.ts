import { holdsCredential, looksRandom, placeholdersIn } from "@postern/system";
import { type Header, without } from "../upstream/headers.ts";

/** A value that goes to some servers, and that no sandbox sees. */
export interface Credential {
  name: string;
  value: string;
  /** What it takes the place of, in any header. */
  placeholder?: string;
  /** The header, in lower case, that is set to it. */
  header?: string;
  /** Written before it in that header, as in "Bearer ". */
  prefix?: string;
  /** Its earlier values, which a server may still echo. */
  formerly?: string[];
  /** The file that holds it. */
  file?: string;
  /** Asks its source again, and changes `value` or says why not. */
  renew?(notice: (message: string) => void): Promise<void>;
}

const BASIC = /^(basic\s+)([\w+/=-]+)$/i;
/** A shorter one would be found all over unrelated text. */
const SHORTEST_PASSWORD = 16;

const fromBase64 = (text: string): string => Buffer.from(text, "base64").toString("latin1");

/** Changes a header's value, or the login that it holds in base64. */
function rewritten(value: string, change: (text: string) => string): string {
  const [, scheme, encoded = ""] = BASIC.exec(value) ?? [];
  const login = fromBase64(encoded);
  if (!scheme || change(login) === login) return change(value);
  return scheme + Buffer.from(change(login), "latin1").toString("base64");
}

/** The name of the first placeholder in these headers that none of the credentials replaces. */
export function unboundIn(headers: Header[], credentials: Credential[]): string | undefined {
  const texts = headers.flatMap(([, value]) => [value, fromBase64(BASIC.exec(value)?.[2] ?? "")]);
  const isBound = (placeholder: string) => credentials.some((one) => one.placeholder === placeholder);
  return placeholdersIn(texts.join("\n")).find(({ placeholder }) => !isBound(placeholder))?.name;
}

/** The headers with the real values in them. Of two credentials for one header, the later wins. */
export function withCredentials(headers: Header[], credentials: Credential[]): Header[] {
  const fill = (text: string) =>
    credentials.reduce(
      (filled, { placeholder, value }) => (placeholder ? filled.split(placeholder).join(value) : filled),
      text,
    );
  const set = new Map(
    credentials.flatMap(({ header, prefix = "", value }) => (header ? [[header, prefix + value]] : [])),
  );
  const kept = without(headers, (name) => set.has(name));
  return [...kept.map(([name, value]): Header => [name, rewritten(value, fill)]), ...set];
}

/** The logins in base64 that `withCredentials` has made. */
export const loginsMade = (before: Header[], after: Header[]): string[] =>
  after.flatMap(([, value]) => (before.some(([, sent]) => sent === value) ? [] : (BASIC.exec(value)?.[2] ?? [])));

/** Forges also take a token as the user's name, beside a password that means nothing. A person's name is no secret. */
function secretsOfLogin(encoded: string): string[] {
  const [user = "", password = ""] = Buffer.from(encoded, "base64").toString().split(/:(.*)/s);
  const isToken = /^(x|x-oauth-\w+)?$/.test(password) || looksRandom(user) || holdsCredential(user, {});
  return (isToken ? [user, password] : [password]).filter((secret) => Buffer.byteLength(secret) >= SHORTEST_PASSWORD);
}

/** All that must not reach a sandbox or the log. */
export const keysOf = (credentials: Credential[]): string[] =>
  credentials.flatMap(({ value, prefix, formerly = [] }) =>
    [value, ...formerly, ...(prefix === "Basic " ? secretsOfLogin(value) : [])].filter(Boolean),
  );
