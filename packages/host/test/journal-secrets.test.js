import fc from "fast-check";
import { expect, test } from "vitest";
import { parseRequest } from "../../protocol/src/request.ts";
import { plainText } from "../../protocol/src/text-filter.ts";
import { findSecrets, Masker, mask } from "../../system/src/secret-masker.ts";
import { isSecretName } from "../../system/src/secrets.ts";
import { Excerpt } from "../src/journal/excerpt.ts";
import { summarise } from "../src/journal/summary.ts";
import { Transcriber } from "../src/journal/transcriber.ts";

const RUNS = { seed: 20260521, numRuns: 500 };
const summary = (request) => summarise(0, parseRequest({ argv: ["true"], ...request }));

const SECRET_NAMES = `ANTHROPIC_API_KEY GH_TOKEN PGPASSWORD MYSQL_PWD DB_PASS apiKey npm_config__authToken GITHUB_PAT
  AWS_SECRET_ACCESS_KEY AWS_SESSION_TOKEN NPM_AUTH Cookie SENTRY_DSN BW_SESSION KEY APIKEY2`;
const OTHER_NAMES = `PATH PWD OLDPWD GIT_AUTHOR_NAME SSH_AUTH_SOCK KEYBOARD MONKEY BYPASS_CACHE MAX_TOKENS PASSWORD_FILE
  XDG_SESSION_ID XDG_SESSION_TYPE GIT_CONFIG_KEY_0 GIT_ASKPASS TOKENIZERS_PARALLELISM`;

test("names are told apart by their words", () => {
  expect(SECRET_NAMES.split(/\s+/).filter((name) => !isSecretName(name))).toEqual([]);
  expect(OTHER_NAMES.split(/\s+/).filter(isSecretName)).toEqual([]);
});

test.for([
  ["https://ann:p@ss@example.com/a@b", "https://ann:***@example.com/a@b"],
  ["redis://:pw@cache", "redis://:***@cache"],
  ["https://ghp_0123456789abcdef@example.com", "https://***@example.com"],
  ["https://example.com/?a=1&token=0123456789", "https://example.com/?a=1&token=***"],
  ["--password=hunter22", "--password=***"],
  ["API_KEY='0123456789' make", "API_KEY='***' make"],
  ["--password=p$ss (w0rd);", "--password=***"],
  ["--api_key=0123456789", "--api_key=***"],
  ["DB_PASSWORD=abcdef!ghi#j make", "DB_PASSWORD=*** make"],
  ["DB_PASSWORD='a b&c;d' make", "DB_PASSWORD='***' make"],
  ['DB_PASSWORD="a b&c;d" make', 'DB_PASSWORD="***" make'],
  ["--build-arg=NPM_TOKEN=0123456789", "--build-arg=NPM_TOKEN=***"],
  ["OPTS=--password=hunter22 make", "OPTS=--password=*** make"],
  ['API_KEY="$OTHER_NAME" make', 'API_KEY="$OTHER_NAME" make'],
  ["grep 'API_KEY=' settings | grep 'x'", "grep 'API_KEY=' settings | grep 'x'"],
  ["API_KEY=$(cat key.txt) make", "API_KEY=$(cat key.txt) make"],
  ["ssh://git@example.com:22/repo", "ssh://git@example.com:22/repo"],
  ["sorted(rows, key=lambda row: row)", "sorted(rows, key=lambda row: row)"],
])("%s is kept as %s", ([given, expected]) => {
  expect(summary({ argv: [given], env: { VALUE: given } })).toMatchObject({
    argv: [expected],
    env: { VALUE: expected },
  });
});

const LABELLED = [
  ["> Authorization: Bearer eyJhbGci.Oi-J9_x\r\n", "> Authorization: Bearer ***\r\n"],
  ["proxy-authorization: Basic YWJjOmRlZg==\n", "proxy-authorization: Basic ***\n"],
  ["GET /v1?a=1&api_key=abcdefgh&b=2", "GET /v1?a=1&api_key=***&b=2"],
  ['{"access_token": "gho_16C7e42F", "scope": "repository"}', '{"access_token": "***", "scope": "repository"}'],
  ["x-api-key: sk-ant-0123", "x-api-key: ***"],
  ["header: Bearer 0123456789 sent", "header: Bearer *** sent"],
  ["the bearer certificate", "the bearer certificate"],
  ["password: string; token = undefined", "password: string; token = undefined"],
  ["+ login --password hunter now", "+ login --password *** now"],
  ["+ login --api-key 'a b&c' now", "+ login --api-key '***' now"],
  ["Command ['tool', '--token', 'abc'] failed", "Command ['tool', '--token', '***'] failed"],
  ["+ curl -su ann:p@ss! host", "+ curl -su ann:*** host"],
  ["+ curl --user=ann:pw host", "+ curl --user=ann:*** host"],
  ["+ mysql -h db -pword app", "+ mysql -h db -p*** app"],
  ["+ docker login -u ann -p word host", "+ docker login -u ann -p *** host"],
  ["fatal: https://ann:p@ss@example.com/a@b", "fatal: https://ann:***@example.com/a@b"],
  [`it is ghp_${"aB3".repeat(12)}.`, "it is ghp_***."],
  [`sk-ant-api03-${"aB3_".repeat(12)} AKIA${"A2".repeat(8)}`, "sk-*** AKIA***"],
  ["got eyJhbGciOiJub25lIn0.eyJzdWIiOjF9.c2ln back", "got eyJ*** back"],
  ...[
    "docker run -u 1000:1000 -p 80:80 image; redis-cli -u redis://cache; mkdir -p a; mysql -p app",
    "login --password-stdin host --no-password db --with-token a --passWithNoTests src --bypass all",
    'tool --token "$TOKEN" --password <word> --secret --verbose',
    "sk-learn-compatible-models npm_config_registry task-0123456789abcdefgh http://localhost:3000/a@b",
  ].map((text) => [text, text]),
  ["PASS: test_sum_1, max_tokens=100000", "PASS: test_sum_1, max_tokens=100000"],
];

test.for(LABELLED)("output %j is kept as %j, however it arrives", ([given, expected]) => {
  for (let size = 1; size <= given.length; size++) {
    const masker = new Masker([]);
    const pieces = given.match(new RegExp(`[^]{1,${size}}`, "g"));
    expect(pieces.map((piece) => masker.push(piece)).join("") + masker.push("", true)).toBe(expected);
  }
  expect(summary({ argv: [given] }).argv).toEqual([expected]);
});

test("a labelled value is masked through colours, and when an excerpt's gap takes its label", () => {
  const transcriber = new Transcriber([], true);
  const shown = transcriber.push(Buffer.from("\x1b[31mapi_key\x1b[m=abcdefgh\n"));
  expect(plainText(shown)).toBe("api_key=***\n");
  const excerpt = new Excerpt(32, []);
  excerpt.push(Buffer.from(`${"x ".repeat(40)}api_key=QQQQQQQQQQQQQQQQ end`));
  expect(excerpt.end().output).not.toContain("Q");
});

test.for([
  [["login", "--password", "$a b"], "login --password ***"],
  [["login", "--password", "x", "x"], "login --password *** x"],
  [["login", "--password=x"], "login --password=***"],
  [["curl", "-u", "ann:(a b)", "host"], "curl -u ann:*** host"],
  [["curl", "-uann:word"], "curl -uann:***"],
  [["sshpass", "-p", "word", "ssh", "-p", "22"], "sshpass -p *** ssh -p 22"],
  [["sh", "-c", "login --token abcdefg; echo abcdefg"], "sh -c login --token ***; echo ***"],
  [["psql", "--password", "--host", "db"], "psql --password --host db"],
])("the command %j is kept as %j", ([argv, expected]) => {
  expect(summary({ argv }).argv.join(" ")).toBe(expected);
});

test("a flag's value is masked wherever the command prints it", () => {
  const secrets = findSecrets([], ["curl", "-u", "ann:first one", "--password", "second"]);
  expect(mask("first one, second", secrets)).toBe("***, ***");
});

test("a secret flag within a variable is masked", () => {
  expect(summary({ env: { OPTS: "--password=hunter22" } }).env).toEqual({ OPTS: "--password=***" });
});

test("a short secret is masked as a variable, and is not looked for elsewhere", () => {
  expect(summary({ argv: ["seq", "1"], env: { AUTH: "1" } })).toMatchObject({
    argv: ["seq", "1"],
    env: { AUTH: "***" },
  });
});

test("a stored summary has no part of a secret, even at the cut of a long command", () => {
  const TOKEN = "§".repeat(300);
  for (const filler of [0, 16_300, 32_700]) {
    expect(JSON.stringify(summary({ argv: ["x".repeat(filler) + TOKEN], env: { TOKEN } }))).not.toContain("§");
  }
});

test("a secret of several lines is masked whatever its line ends", () => {
  expect(mask("first line\r\nsecond line\r\n", findSecrets([["KEY", "first line\nsecond line"]]))).toBe(
    "***\r\n***\r\n",
  );
});

test("masking in pieces gives what masking the whole gives", () => {
  const secrets = ["abcabd", "bdxyzz", "cab123"];
  const text = fc.array(fc.constantFrom(...secrets, "abc", "xyzz", "123", "a", " ")).map((parts) => parts.join(""));
  const property = fc.property(text, fc.integer({ min: 1, max: 9 }), (whole, size) => {
    const masker = new Masker(secrets);
    const pieces = whole.match(new RegExp(`.{1,${size}}`, "g")) ?? [];
    const masked = pieces.map((piece) => masker.push(piece)).join("") + masker.push("", true);
    expect(masked).toBe(mask(whole, secrets));
    for (const secret of secrets) expect(masked).not.toContain(secret);
  });
  fc.assert(property, RUNS);
});

test("on the console, colours within a secret do not unmask it, and those of other text stay in place", () => {
  const secrets = ["abcabd"];
  const words = fc.constantFrom("abcabd", "abc", "abd", "a", " ", "\n", "\x1b[1;31m", "\x1b[m");
  const property = fc.property(fc.array(words, { size: "medium" }), fc.integer({ min: 1, max: 60 }), (parts, size) => {
    const whole = parts.join("");
    const transcriber = new Transcriber(secrets, true);
    let shown = "";
    for (let at = 0; at < whole.length; at += size) shown += transcriber.push(Buffer.from(whole.slice(at, at + size)));
    shown += transcriber.end();
    expect(plainText(shown)).toBe(mask(plainText(whole), secrets));
    expect(shown.match(/\[[\d;]*m/g)).toEqual(whole.match(/\[[\d;]*m/g));
    if (!shown.includes("***")) expect(shown).toBe(whole);
  });
  fc.assert(property, RUNS);
});

test("wherever an excerpt is cut, it has no part of a secret and no broken character", () => {
  const secret = "QWERTZUIOPÄÖÜ";
  const parts = fc.array(fc.constantFrom(secret, "x", "é", "😀", "\n", " and "), { size: "medium" });
  const property = fc.property(parts, fc.nat(120), fc.integer({ min: 1, max: 50 }), (texts, most, size) => {
    const bytes = Buffer.from(texts.join(""));
    const excerpt = new Excerpt(most, [secret]);
    for (let at = 0; at < bytes.length; at += size) excerpt.push(bytes.subarray(at, at + size));
    const { output, omittedBytes = 0 } = excerpt.end();
    expect(output).not.toMatch(new RegExp(`[${secret}\ufffd\\p{Surrogate}]`, "u"));
    expect(omittedBytes).toBe(Math.max(0, bytes.length - most));
    if (omittedBytes === 0) expect(output).toBe(texts.join("").replaceAll(secret, "***"));
  });
  fc.assert(property, RUNS);
});
