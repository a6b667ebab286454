// What a secret looks like: by a variable's name, by a flag, by its own shape, and by a file's name.

/** A shorter value would be found all over unrelated text. */
export const SHORTEST_SECRET = 6;
/** No label is longer than this, so a stream need remember no more of what it has given out. */
export const LONGEST_LABEL = 160;

const SECRET_PART = /SECRET|PASSW(OR)?D|PASSPHRASE|CREDENTIAL|COOKIE|AUTHORIZATION|TOKEN(?!S|IZ)|WEBHOOK/;
const SECRET_WORD =
  /(^|_)((API|ACCESS|PRIVATE|AUTH)?KEYS?|PASS|O?AUTH|PAT|JWT|BEARER|PRIVATE|DSN|CREDS?)\d*(_|$)|_PWD$/;
const SESSION = /(?<!(XDG|DESKTOP|TERM)_)SESSION(_?ID)?$/;
/** These say where a secret is, or how it is used. */
const ABOUT_A_SECRET = /_(FILE|PATH|DIR|SOCK|HELPER)$|^GIT_CONFIG_KEY_\d+$/;

/** Whether a variable, a setting or a header of this name holds a secret. */
export function isSecretName(name: string): boolean {
  const words = name
    .replace(/([a-z])([A-Z])/g, "$1_$2")
    .replace(/\W/g, "_")
    .toUpperCase();
  return !ABOUT_A_SECRET.test(words) && [SECRET_PART, SECRET_WORD, SESSION].some((pattern) => pattern.test(words));
}

/** What follows a label, such as `--password `, `api_key=` or `ghp_`. */
export interface LabelledValue {
  start: number;
  end: number;
  /** Whether it is a secret as it stands. */
  secret: boolean;
  /** It reaches the end of the text, so more text may lengthen it or make it a secret. */
  open: boolean;
}

/** Gives each label's match, and the value after it. Labels within a value are passed over, which keeps this linear. */
function* valuesAfter(text: string, labels: RegExp, patternOf: (label: RegExpExecArray) => RegExp | undefined) {
  const finder = new RegExp(labels);
  for (let label = finder.exec(text); label; label = finder.exec(text)) {
    const pattern = patternOf(label);
    if (!pattern) continue;
    const start = finder.lastIndex;
    pattern.lastIndex = start;
    const value = pattern.exec(text)?.[0] ?? "";
    const end = start + value.length;
    finder.lastIndex = end;
    yield { label, value, start, end, open: end === text.length };
  }
}

/** Spares most texts the full look. */
const NAME_HINT = /key|token|secret|pass|auth|cred|cookie|_pwd|_pat|_dsn|jwt|session|webhook|bearer/i;
/** `api_key=`, `"token": "`, `Authorization: Bearer ` or `Bearer ` alone. */
const NAME_LABEL = new RegExp(
  `(?<![\\w-])(?:(?=[\\w-]{0,47}?(?:${NAME_HINT.source}))([\\w-]{3,48})["']?( ?[:=] ?)["']?(?=((?:Bearer|Basic|token) )?)|Bearer )`,
  "gi",
);
const TOKEN_CHARACTERS = /[\w+/.~=@%:-]*/y;
const SCHEME_AND_TOKEN = /\w+ [\w+/.~=@%:-]*/y;
/** Alone these are ordinary words, as in `key=lambda` and `PASS: test_1`. */
const PLAIN_WORD = /^-*(keys?|pass|auth|session|private)$/i;

function* namedValues(text: string): Generator<LabelledValue> {
  if (!NAME_HINT.test(text)) return;
  const patternOf = ([, name, , scheme]: RegExpExecArray) => {
    if (name && (PLAIN_WORD.test(name) || !isSecretName(name))) return undefined;
    return scheme ? SCHEME_AND_TOKEN : TOKEN_CHARACTERS;
  };
  for (const { label, value, start, end, open } of valuesAfter(text, NAME_LABEL, patternOf)) {
    const [, , sign, scheme = ""] = label;
    const given = value.slice(scheme.length);
    // After a colon or a spaced `=` there is often code or prose, as in `password: string`.
    const likely = sign === "=" || scheme !== "" || /\d/.test(given) || given.length >= 20;
    yield { start: start + scheme.length, end, open, secret: given.length >= SHORTEST_SECRET && likely };
  }
}

const SECRET_FLAG_END =
  "pass(?:word|wd|phrase)|(?<![a-z])(?:store|key)?pass|token|secret|(?<![a-z])o?auth|cookie|bearer|credentials?|(?:api|access|secret|private|auth|account|license)[-_]?key";
/** A flag's value follows `=`, spaces, or a comma where a program has printed its arguments as a list. */
const TO_VALUE = `(?:=| {1,4}|["'], ?)`;
const SAME_COMMAND = "\\b[^\\n;&|]{0,120}? ";
const FLAG_LABELS = [
  new RegExp(
    `(?<![\\w-])--?(?!-|(?:no|with|ask|show|use|skip|print)-)[\\w-]{0,32}?(?:${SECRET_FLAG_END})${TO_VALUE}(["']?)`,
    "gi",
  ),
  // curl's `-u name:`, but neither `-u 1000:1000` nor `-u redis://host`.
  new RegExp(
    `(?<![\\w-])(?:-[a-zA-Z]{0,4}[uU]${TO_VALUE}|-[uU]|--(?:proxy-)?user${TO_VALUE})(["']?)(?!\\d+:)[\\w.@+\\\\-]{0,64}:`,
    "g",
  ),
  // Short flags, which mean a password only to these programs.
  new RegExp(
    `\\b(?:sshpass -p ?|(?:login|mongosh)${SAME_COMMAND}-p |redis-cli${SAME_COMMAND}-a |(?:mysql|mariadb)\\w*${SAME_COMMAND}-p)(["']?)`,
    "g",
  ),
];
const SHELL_WORD: Record<string, RegExp> = { "": /[^\s'"`;&|<>()]*/y, "'": /[^'\r\n]*/y, '"': /[^"\r\n]*/y };
/** Another flag, a shell's expansion, a manual's placeholder, a URL's rest, or the text after a closing quote. */
const NOT_A_VALUE = /^($|[-$[\s]|\/\/|string$)/;

/** The values of flags such as `--password` in a command line. */
export function* flagValues(text: string): Generator<LabelledValue> {
  if (!text.includes("-")) return;
  for (const labels of FLAG_LABELS) {
    for (const { value, start, end, open } of valuesAfter(text, labels, ([, quote = ""]) => SHELL_WORD[quote])) {
      yield { start, end, open, secret: !NOT_A_VALUE.test(value) };
    }
  }
}

/** How the tokens of well-known services begin. */
const TOKEN_PREFIX =
  /(?<![A-Za-z\d])(?:gh[pousr]_|github_pat_|gl(?:pat|dt|rt|ptt)-|gl(?:c|sa)_|sk-|[sr]k_(?:live|test)_|whsec_|npm_(?!config_|package_)|pypi-|xox[a-z]-|xapp-|A[KS]IA|AIza|ya29\.|GOCSPX-|hf_|gsk_|xai-|dckr_pat_|do[opr]_v1_|hv[sbr]\.|shp(?:at|ca|pa|ss)_|lin_api_|ntn_|SG\.|AGE-SECRET-KEY-|(eyJ))/g;
const TOKEN_BODY = /[\w-]*(?:\.[\w-]*){0,2}/y;

/** Random characters, and not words as in `sk-learn-compatible-models`. */
const isRandom = (body: string): boolean =>
  /[A-Za-z\d]{16}/.test(body) || (body.length >= 20 && /\d/.test(body) && /[A-Z]/.test(body));

function* knownTokens(text: string): Generator<LabelledValue> {
  for (const { label, value, start, open } of valuesAfter(text, TOKEN_PREFIX, () => TOKEN_BODY)) {
    const body = value.replace(/\.+$/, "");
    // Any JSON starts with `eyJ` in base64. A JSON web token has two such parts.
    yield { start, end: start + body.length, open, secret: label[1] ? body.includes(".eyJ") : isRandom(body) };
  }
}

const URL_USER = /(?<=\w):\/\/[^\s/?#:@'"]{0,128}:/g;
const URL_REST = /[^\s/?#'"]*/y;

function* urlPasswords(text: string): Generator<LabelledValue> {
  if (!text.includes("://")) return;
  for (const { value, start, open } of valuesAfter(text, URL_USER, () => URL_REST)) {
    const length = Math.max(0, value.lastIndexOf("@"));
    yield { start, end: start + length, open, secret: length > 0 };
  }
}

const KEY_LABEL = /-----BEGIN [A-Z ]{0,20}PRIVATE KEY(?: BLOCK)?-----/g;
/** Base64, the headers of an encrypted key, and line ends, also as JSON escapes them. */
const KEY_BODY = /(?:(?!-----)[\w+/=\s\\:,.-]){0,16384}/y;

/** The lines of a private key. Until its end all of it is open, since only the first line has the label before it. */
function* keyLines(text: string): Generator<LabelledValue> {
  for (const { value, start, end, open } of valuesAfter(text, KEY_LABEL, () => KEY_BODY)) {
    yield { start, end, open, secret: false };
    // Prose and code name the label too.
    if (!/[\w+/]{40}/.test(value)) continue;
    for (const { 0: line, index } of value.matchAll(/\S+/g)) {
      yield { start: start + index, end: start + index + line.length, open, secret: true };
    }
  }
}

/** The values in a text that its own words call secret. They may overlap, and none spans lines. */
export const labelledValues = (text: string): LabelledValue[] =>
  [namedValues, flagValues, knownTokens, urlPasswords, keyLines].flatMap((find) => [...find(text)]);

const PRIVATE_KEY = /-----BEGIN [A-Z ]*PRIVATE KEY|^PuTTY-User-Key-File/;

const SURELY_CREDENTIALS = [
  PRIVATE_KEY,
  // A password in a URL, unless it is a variable, or a word such as a manual would put there.
  /\w:\/\/[^\s/:@]{0,99}:(?![$<{]|pass(word)?@)[^\s/@]{1,999}@(?!localhost|127\.0\.0\.1)/i,
  // A long value of letters and digits after a label.
  /(key|token|secret|password|bearer|basic)["']?[ :=]{1,4}["']?(?=[\w+/-]{0,99}\d)(?=[\w+/-]{0,99}[a-z])[\w+/-]{20}/i,
];
const SHORTEST_OWN_SECRET = 8;

const holdsOwnSecret = (text: string, env: NodeJS.ProcessEnv, shortest: number): boolean =>
  Object.entries(env).some(
    ([name, value = ""]) =>
      value.length >= shortest && !value.startsWith("/") && text.includes(value) && isSecretName(name),
  );

/** Whether a document holds a real credential, or a secret of `env`. Prose about passwords, and examples, do not count. */
export const holdsCredential = (text: string, env: NodeJS.ProcessEnv): boolean =>
  SURELY_CREDENTIALS.some((pattern) => pattern.test(text)) ||
  [...knownTokens(text)].some(({ secret }) => secret) ||
  holdsOwnSecret(text, env, 2 * SHORTEST_OWN_SECRET);

/** With no scheme too, as a proxy's address is often given, but not an image's digest. */
const LOGIN_IN_ADDRESS = /(?<=\/\/|^)[^/\s@:]*:[^/\s]+(?=@(?!sha256:))|(?<=https?:\/\/)[^/\s@]+(?=@)|\bBearer [^\s$]/i;
/** `NAME=VALUE` or `NAME: VALUE`, unless the value is a variable that a shell inside expands. */
const ASSIGNMENT = /(?<![\w-])([\w-]+)(?:=|: )["']?[^\s$"']/g;

/** Whether one setting or command line may hold a secret, however short or plain, or a secret of `env`. */
export const looksSecret = (text: string, env: NodeJS.ProcessEnv): boolean =>
  PRIVATE_KEY.test(text) ||
  LOGIN_IN_ADDRESS.test(text) ||
  labelledValues(text).some(({ secret }) => secret) ||
  [...text.matchAll(ASSIGNMENT)].some(([, name = ""]) => isSecretName(name)) ||
  holdsOwnSecret(text, env, SHORTEST_OWN_SECRET);

export const commandLooksSecret = (words: string[], env: NodeJS.ProcessEnv): boolean =>
  [...words, words.join(" ")].some((text) => looksSecret(text, env));

/** What examples have, and a generated secret all but never does. */
const EXAMPLE =
  /example|sample|dummy|fake|your|placeholder|change.?me|redacted|postern-withheld|xxxx|(.)\1{5}|123456|abcdef/i;

/** Whether a word reads as generated: it is long, and keeps changing between letters and digits, or between cases. */
export function looksRandom(word: string): boolean {
  if (!/^[\w+/=.-]{20,}$/.test(word) || !/\d/.test(word) || new Set(word).size < 10) return false;
  const changes = word.match(/\d(?=[A-Za-z])|[A-Za-z](?=\d)|[a-z](?=[A-Z])/g)?.length ?? 0;
  return changes >= Math.min(word.length / 4, 12);
}

/** A key with its body, which a parser of keys does not have. Its lines may be escaped, as in JSON. */
const WHOLE_PRIVATE_KEY =
  /(?:-----BEGIN [A-Z ]*PRIVATE KEY(?: BLOCK)?-----|PuTTY-User-Key-File-\d)[\s\S]{0,200}?([A-Za-z\d+/]{40,})/g;
const LABELLED_SECRET =
  /(?:(?:api|access|secret|private|auth|client|account|master|signing|encryption)[_-]?key(?:-data)?|token|secret|passw(?:or)?d|"auth"|bearer)["']?(?: ?[:=] {0,4}| )(["']?)([\w+/=.-]{8,})/gi;
const URL_LOGIN = /:\/\/[^\s/:@"']{0,99}:([^\s/@"'$<{%*][^\s/@"']{3,999})@([\w-]+\.[\w.-]+)/g;
const EXAMPLE_HOST = /^127\.|^0\.0\.0\.0$|(^|\.)(example(\.\w+)?|test|invalid|localhost)$/i;
const PRIVATE_KEY_HINT = /PRIVATE KEY|PuTTY-User/;

/**
 * The credentials in a file's text. In `code`, which is full of examples and of names, only what reads as generated
 * counts. This is a best effort.
 */
export function credentialsIn(text: string, code: boolean): string[] {
  const found = PRIVATE_KEY_HINT.test(text) ? [...text.matchAll(WHOLE_PRIVATE_KEY)].map(([, body = ""]) => body) : [];
  const isReal = (value: string) => !EXAMPLE.test(value) && (looksRandom(value) || !code);
  for (const { label, value } of valuesAfter(text, TOKEN_PREFIX, () => TOKEN_BODY)) {
    // Web tokens in code are fixtures, and short prefixes turn up in any long stretch of base64.
    const isToken = label[1] ? !code && value.includes(".eyJ") : isRandom(value);
    const token = label[0] + value;
    const isInData =
      /[+/]/.test(`${text[label.index - 1]}${text[label.index + token.length]}`) && !/[_.-]/.test(label[0]);
    const isAws = /^A[KS]IA/.test(token);
    if (
      isAws ? /^[A-Z\d]{20}$/.test(token) && !isInData && !EXAMPLE.test(token) : isToken && !isInData && isReal(token)
    )
      found.push(token);
  }
  for (const [, quote, value = ""] of text.matchAll(LABELLED_SECRET)) {
    if (looksRandom(value) && !EXAMPLE.test(value) && (!code || (quote && !value.startsWith("eyJ")))) found.push(value);
  }
  for (const [, password = "", host = ""] of text.includes("@") ? text.matchAll(URL_LOGIN) : []) {
    if (!EXAMPLE_HOST.test(host) && !/^(pass(word)?|secret)$/i.test(password) && isReal(password)) found.push(password);
  }
  return found;
}

const EXAMPLE_FILE =
  /[._-](example|sample|template|tmpl|tpl|dist|defaults|schema)(\.\w+)?$|^(example|sample|template)\./i;
/** Not code such as `.env.js`, nor what is encrypted. */
const DOTENV_FILE =
  /^(\.env([._ -].+)?|.+\.env|\.envrc(\..+)?|\.flaskenv|\.dev\.vars(\..+)?|\.secrets)$(?<!\.([cm]?[jt]s|py|md|gpg|age|enc|vault))/i;
const SECRET_FILE =
  /^([._]netrc|\.(git-credentials|pgpass|htpasswd|vault[_-](token|pass\w*)|s3cfg)|master\.key)$|\.(p12|pfx|jks|keystore|kdbx)$/i;
const CREDENTIALS_FILE =
  /^(\.pypirc|kubeconfig|id_(rsa|dsa|ecdsa|ed25519)|\.?(secrets?|credentials)(\.\w+)??(\.(json|ya?ml|toml|txt|ini|tfvars))|\.?credentials)$|\.tfstate(\.backup)?$/i;
const LOGIN_FILE = /^\.(npmrc|pypirc)$|^\.?(auth|tokens?|secrets?|.*cred(ential)?s)(\.(json|ya?ml|toml|txt))?$/i;

/** A file of this name shows the form of another, as `.env.example` does. */
export const isExampleFile = (name: string): boolean => EXAMPLE_FILE.test(name);
export const isDotenvFile = (name: string): boolean => DOTENV_FILE.test(name) && !isExampleFile(name);
/** A file of this name holds secrets, whatever its text. */
export const isSecretFile = (name: string): boolean => isDotenvFile(name) || SECRET_FILE.test(name);
/** So does one of this name, unless a project tracks it. */
export const isCredentialsFile = (name: string): boolean => CREDENTIALS_FILE.test(name) && !isExampleFile(name);
/** Among a user's own settings, a file of this name is where a program keeps its login. */
export const isLoginFile = (name: string): boolean => isSecretFile(name) || LOGIN_FILE.test(name);
