import { expect, test } from "vitest";
import { credentialsIn, placeholderFor, placeholdersIn, slotsIn, withPlaceholdersAt } from "../src/index.ts";

const RANDOM = "q7Zk2Lw9Xc4Vb8Nm1Rt5Yh3Jd6Fg0PsUeAiO";
const BODY = `MIIE${RANDOM}${RANDOM}`.slice(0, 64);

/** Each placeholder is shown as `<NAME>`. */
function masked(text) {
  const chosen = slotsIn(text).filter(({ secret }) => secret);
  const all = withPlaceholdersAt(text, chosen);
  return placeholdersIn(all).reduce((rest, { placeholder, name }) => rest.replace(placeholder, `<${name}>`), all);
}

test.for([
  "PORT=3000\nNODE_ENV=development\nAPP_NAME='My shop'\n",
  "DATABASE_URL=postgres://app:hunter2@localhost:5432/app?schema=public",
  "REDIS_URL=redis://:hunter2@127.0.0.1:6379/0\nSENTRY_DSN=http://a:b@[::1]/1",
  "AUTH_ENABLED=true\nJWT_EXPIRES_IN=7d\nTOKEN_TTL=86400\nCOOKIE_DOMAIN=shop.test\nNEXTAUTH_URL=https://shop.test/api/auth",
  "API_KEY=\nTOKEN= # ask for one\nPASSWORD=$OTHER\n# Secret: ask the team for it",
  "KEY_FILE=/home/me/projects/shop2/keys/signing.pem\nREMOTE=ssh://git@forge.test/a/b.git",
  // biome-ignore lint/suspicious/noTemplateCurlyInString: npm's own syntax
  "registry=http://registry.test:4873/@a/\n//registry.test/:_authToken=${NPM_TOKEN}\nalways-auth=true\n//auth.test/:username=me",
])("settings stay as they are: %j", (text) => {
  expect(masked(text)).toBe(text);
});

test.for([
  ["DB_PASSWORD=hunter2 # mine\r\nPORT=1\r\n", "DB_PASSWORD=<DB_PASSWORD> # mine\r\nPORT=1\r\n"],
  ['\xef\xbb\xbfexport API_KEY = "a \\" b"\n', '\xef\xbb\xbfexport API_KEY = "<API_KEY>"\n'],
  ["SECRET='one\ntwo'\nPORT=1", "SECRET='<SECRET>'\nPORT=1"],
  ["PASSWORD=ab#cd\rPORT=1\r", "PASSWORD=<PASSWORD>\rPORT=1\r"],
  ['PASSWORD="ab"cd\nTOKEN: plain\nSECRET=\'open', "PASSWORD=<PASSWORD>\nTOKEN: <TOKEN>\nSECRET=<SECRET>"],
  ["PASSWORD=d\xc3\xa9j\xc3\xa0\nA=\xc3\xa0", "PASSWORD=<PASSWORD>\nA=\xc3\xa0"],
  [
    `STRIPE=${RANDOM}\n# STRIPE_KEY=old\n# it was ${RANDOM} once`,
    "STRIPE=<STRIPE>\n# STRIPE_KEY=<STRIPE_KEY>\n# it was <text> once",
  ],
  ["URL=postgres://app:p@ss/w@db.shop.test:5432/app", "URL=postgres://app:<URL>@db.shop.test:5432/app"],
  ["URL=redis://:hunter2@cache.shop.test", "URL=redis://:<URL>@cache.shop.test"],
  [`DSN=https://${RANDOM}@errors.test/1`, "DSN=https://<DSN>@errors.test/1"],
  [`RPC=https://chain.test/v2/${RANDOM}`, "RPC=https://chain.test/<RPC>"],
  ["DB=Server=db;User=me;Password=hunter2;", "DB=<DB>"],
  [`PEM=-----BEGIN PRIVATE KEY-----\n${BODY}\nab==\n-----END PRIVATE KEY-----\nPORT=1`, "PEM=<PEM>\nPORT=1"],
  ["//registry.test/:_authToken=plain\n; _auth=dTpw\n", "//registry.test/:_authToken=<_authToken>\n; _auth=<_auth>\n"],
])("only the secret gives way, and a second masking changes nothing: %j", ([text, expected]) => {
  expect(masked(text)).toBe(expected);
  const once = withPlaceholdersAt(
    text,
    slotsIn(text).filter(({ secret }) => secret),
  );
  expect(slotsIn(once).filter(({ secret }) => secret)).toEqual([]);
});

test("the value that a name has in the end gets the name's own placeholder, and each other one its own", () => {
  const slots = slotsIn("TOKEN=one\nTOKEN=two\n# TOKEN=three");
  expect(slots.map(({ placeholder }) => placeholder === placeholderFor("TOKEN"))).toEqual([false, true, false]);
  expect(new Set(slots.map(({ placeholder }) => placeholder)).size).toBe(3);
});

test.for([
  [`const token = "ghp_${RANDOM}";`, true],
  [`SECRET_KEY = '${RANDOM}'`, true],
  [`"private_key": "-----BEGIN PRIVATE KEY-----\\n${BODY}\\n"`, true],
  [`token: ${RANDOM}`, false],
  ["url: mysql://app:hunter2@db.shop.io/app", false],
  [`aws_access_key_id = ${"AKIA"}Q7ZK2LW9XC4VB8NM`, false],
])("a credential is found in %j", ([text, isCode]) => {
  expect(credentialsIn(text, isCode)).not.toEqual([]);
});

test.for([
  `expect(mask("ghp_${"a".repeat(36)}")).toBe("ghp_0123456789abcdefghijABCDEFGHIJ012345")`,
  `id = "${"AKIA"}IOSFODNN7EXAMPLE"; url = "postgres://user:hunter2@db.shop.io/app"`,
  'if (pem.startsWith("-----BEGIN PRIVATE KEY-----")) token = base64EncodeUtf8String2Url;',
  `"integrity": "sha512-${RANDOM}/AIza${RANDOM}==", key: "${RANDOM}"`,
])("none is found in the code %j", (text) => {
  expect(credentialsIn(text, true)).toEqual([]);
});
