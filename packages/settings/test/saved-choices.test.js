import { expect, test } from "vitest";
import { hiddenFromSubfolder } from "../src/hide.ts";
import { layOver } from "../src/saved/choices.ts";

const AGENT = { agent: "claude", command: ["--model", "m"], provider: "own", image: "mine", allow: ["a.test"] };
const SERVER = { command: ["npm", "start"], workdir: "web", timeout: 5, image: "mine" };

test.each([
  ["nothing typed keeps it all", AGENT, {}, AGENT],
  ["the same agent keeps its arguments", AGENT, { agent: "claude" }, AGENT],
  ["a flag after -- is the saved agent's", AGENT, { command: ["-c"] }, { ...AGENT, command: ["-c"] }],
  ["a program displaces the agent", AGENT, { command: ["ls"] }, { command: ["ls"], image: "mine", allow: ["a.test"] }],
  ["another agent has its own image", AGENT, { agent: "codex" }, { agent: "codex", allow: ["a.test"] }],
  ["a command's folder and time go with it", SERVER, { command: ["ls"] }, { command: ["ls"], image: "mine" }],
  ["an agent is not handed the saved command", SERVER, { agent: "codex" }, { agent: "codex" }],
  ["a list adds, once each", { allow: ["a", "b"] }, { allow: ["b", "c"] }, { allow: ["a", "b", "c"] }],
  ["a variable is replaced by name", { env: ["A=1", "B"] }, { env: ["A=2"] }, { env: ["B", "A=2"] }],
  ["a port inside is replaced", { publish: ["3000", "80"] }, { publish: ["81:3000"] }, { publish: ["80", "81:3000"] }],
  ["a temporary home displaces a named one", { home: "x" }, { temporaryHome: true }, { temporaryHome: true }],
  ["a switch can be turned off", { snapshot: true }, { snapshot: false }, { snapshot: false }],
])("over saved choices, %s", (_, saved, typed, expected) => {
  expect(layOver(saved, typed)).toEqual(expected);
});

test.each([
  [".env", "", [".env"]],
  [".env", "web", []],
  ["web/.env", "web", [".env"]],
  ["*/.env", "web", [".env"]],
  ["**/.env", "web/src", ["**/.env"]],
  ["!web/.env.example", "web", ["!.env.example"]],
  ["web/!odd", "web", ["\\!odd"]],
  ["app/[id]/key", "app/[id]", ["key"]],
])("%j, hidden from the top, is in the subfolder %j %j", (entry, subfolder, expected) => {
  expect(hiddenFromSubfolder([entry], subfolder)).toEqual(expected);
});

test("a subfolder that is itself hidden is refused", () => {
  expect(() => hiddenFromSubfolder(["secrets"], "secrets/prod")).toThrow("covers this whole folder");
});

test("a subfolder that an exception lets through is not refused", () => {
  expect(hiddenFromSubfolder(["apps/*", "!apps/web", "**/.env"], "apps/web")).toEqual(["**/.env"]);
});
