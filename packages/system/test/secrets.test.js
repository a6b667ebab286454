import { expect, test } from "vitest";
import { commandLooksSecret, looksSecret } from "../src/secrets.ts";

const ENV = { DEPLOY_TOKEN: "0123456789abcdef", PWD: "/home/user/project", EDITOR: "nano-editor" };

test.each([
  "API_KEY=x",
  "db_password=x",
  "URL=postgres://user:word@db.test/app",
  "user:word@proxy.test:3128",
  "https://0a1b2c@git.test/repo",
  "X=sk-aaaaaaaaaaaaaaaaaaaaaaaa",
  "X=0123456789abcdef",
  "Authorization: Basic eDp5",
])("%j looks like a secret", (text) => expect(looksSecret(text, ENV)).toBe(true));

test.each([
  "API_KEY",
  "NODE_ENV=development",
  "GIT_AUTHOR_NAME=Some One",
  "X=/home/user/project",
  "EDITOR=nano-editor",
  "node:22@sha256:0a1b",
  "ssh://git@git.test/repo",
  'curl -H "Authorization: $AUTH"',
])("%j does not look like a secret", (text) => expect(looksSecret(text, ENV)).toBe(false));

test("a command's flag is read together with its value", () => {
  expect(commandLooksSecret(["login", "--password", "word"], {})).toBe(true);
  expect(commandLooksSecret(["serve", "--port", "3000"], {})).toBe(false);
});
