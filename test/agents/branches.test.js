import { writeFileSync } from "node:fs";
import { join } from "node:path";
import { expect, test } from "vitest";
import { shell } from "../git/rig.js";
import { User } from "../named/user.js";
import { scratch, until } from "../rig/scratch.js";
import { testCleanup } from "../rig/suites.js";
import { KEY } from "../run/project.js";
import { noDatabases, POSTGRES_IMAGE, provideDatabase } from "../services/images.js";
import { serveModel } from "./real-agents.js";

const FINISHED = "The notes are edited.";
const SECRET = "4f9c2e7b1a8d6035c7e1b9a4d2f86053";

/** The project's one dependency: a client of PostgreSQL that gives all that the server answers to a query. */
const CLIENT = String.raw`
const sized = (body) => Buffer.concat([Buffer.from([0, 0, (body.length + 4) >> 8, (body.length + 4) & 255]), body]);
module.exports = async (sql) => {
  const [, host, port] = /^DATABASE=(\w+):(\d+)/m.exec(require("fs").readFileSync(".env", "utf8"));
  const socket = require("net").connect(+port, host);
  socket.write(sized(Buffer.from("\0\x03\0\0user\0postgres\0\0")));
  socket.write(Buffer.concat([Buffer.from("Q"), sized(Buffer.from(sql + "\0")), Buffer.from("X\0\0\0\x04")]));
  const answer = Buffer.concat(await socket.toArray()).toString("latin1");
  if (answer.includes("SERROR\0")) throw new Error(answer);
  return answer;
};`;

const PROJECT = {
  ".gitignore": "node_modules\n.env\n",
  ".env": `DATABASE=db:5432\nAPI_TOKEN=${SECRET}\n`,
  "node_modules/query/index.js": CLIENT,
  "package.json": JSON.stringify({ scripts: { migrate: "node migrate.js", test: "node test.js" } }),
  "migrate.js": `require("query")("create table logins (name text primary key)");`,
  // It fails in a database that has not been migrated, and in one where it has run before.
  "test.js": `require("query")("insert into logins values ('ada'); select 'rows: ' || count(*) from logins")
    .then((answer) => console.log(/rows: \\d+/.exec(answer)[0]));`,
  "login.js": "broken\n",
};

/** What the model has each task do. Its words are in no other text of a conversation. */
const TASKS = {
  "write the notes": "npm test --silent >notes.txt",
  "fix the login bug": "echo fixed >login.js; git commit -qam 'Fix the login'; npm test --silent >tested.txt",
  "try another way": "cat login.js tested.txt; echo other >login.js; npm test --silent >again.txt",
};

async function withModel() {
  const cleanup = testCleanup();
  const folder = scratch(cleanup);
  writeFileSync(join(folder, "tasks.json"), JSON.stringify(TASKS));
  const model = await serveModel(cleanup, folder);
  const user = new User(cleanup);
  for (const variable of ["ANTHROPIC", "OPENAI", "GEMINI"]) user.env[`${variable}_API_KEY`] = KEY;
  const own = shell(user.work);
  for (const [name, text] of Object.entries(PROJECT)) user.write(name, text);
  await own(
    "git init -q; git config user.name Me; git config user.email me@example.com; git add .; git commit -qm First",
  );
  return { model, user, own };
}

async function giveTask(terminal, task, isDone) {
  await terminal.shows(/bypass permissions/i);
  terminal.type(task);
  await terminal.shows(task);
  // An Enter that comes on the heels of other keys is taken for part of a paste.
  const entering = setInterval(() => terminal.type("\r"), 500);
  await until(isDone, `the end of "${task}"`).finally(() => clearInterval(entering));
}

test.skipIf(noDatabases())(
  "three agents work at once, each with its own database, and one's work is landed",
  async () => {
    const { model, user, own } = await withModel();
    await provideDatabase(POSTGRES_IMAGE, user.env);
    const answered = (task) => () => model.requests.some(({ tasks, isDone }) => isDone && tasks.at(-1) === task);
    async function typed(...args) {
      const terminal = user.terminal(args, { cols: 200, rows: 60 });
      expect(await terminal.ended, terminal.raw).toBe(0);
      return terminal.raw;
    }

    const services = ["--service", `db=${POSTGRES_IMAGE}`, "--setup", "npm run migrate", "-p", "5173"];
    const first = user.terminal([
      "run",
      "--save",
      "--agent",
      "claude",
      "--route",
      `anthropic=${model.url}`,
      ...services,
    ]);
    await giveTask(first, "write the notes", answered("write the notes"));

    expect(await typed("run", "-d", "--branch", "login", "--prompt", "fix the login bug")).toMatch(
      /the secret values in .env.*login/s,
    );
    await until(answered("fix the login bug"), "the fix");
    await typed("run", "-d", "--branch", "login-2", "--from", "login");

    const table = user.terminal(["ls", "--watch"], { cols: 200 });
    await table.shows(/^login +exit 0 .*login/m);
    await table.shows(/^login-2 +waiting .*login-2.*\d+.*5173/m);

    // The second try is talked to as any agent at a terminal is.
    const second = user.terminal(["attach", "login-2"]);
    await second.shows(FINISHED);
    await giveTask(second, "try another way", answered("try another way"));
    const conversations = new Set(model.requests.flatMap(({ tasks, isDone }) => (isDone ? `${tasks}` : [])));
    expect([...conversations]).toEqual(["write the notes", "fix the login bug", "fix the login bug,try another way"]);
    expect(model.requests.findLast(({ isDone }) => isDone).result).toBe("fixed\nrows: 1");

    const diff = await typed("diff", "--run", "login");
    for (const line of ["-broken", "+fixed", "+rows: 1"]) expect(diff).toContain(line);
    await typed("apply", "--run", "login");
    expect(await own("git log -1 --format=%s; git status -s; cat login.js tested.txt notes.txt")).toBe(
      "Fix the login\n?? notes.txt\n?? tested.txt\nfixed\nrows: 1\nrows: 1",
    );

    const prune = user.terminal(["prune", "login-2"], { cols: 400 });
    await prune.shows(/not committed \(again.txt, login.js, tested.txt\).*still going\? \[y/);
    prune.type("y\r");
    expect(await prune.ended).toBe(0);
    await second.ended;
    expect((await user.runs()).map(({ name }) => name)).not.toContain("login-2");
    expect([user.read(".env"), await own(`grep -rlF ${SECRET} '${user.state}' --devices=skip || true`)]).toEqual([
      PROJECT[".env"],
      "",
    ]);
  },
);

test.for([
  ["claude", "anthropic", ["--continue"]],
  ["codex", "openai", ["resume", "--last"]],
  ["gemini", "gemini", ["--resume", "latest"]],
  ["opencode", "anthropic", ["--continue"]],
  ["qwen", "openai", ["--continue"]],
])(
  "%s resumes its own branch's conversation, or the one that --from names, and no other",
  async ([agent, route, resume]) => {
    const { model, user } = await withModel();
    const [one, two, three] = Object.keys(TASKS);
    async function talk(task, flags, args = []) {
      const agentFlags = ["--agent", agent, "--route", `${route}=${model.url}`, "--prompt", task];
      const { exitCode, all } = await user.run([...agentFlags, ...flags, "--", ...args], { all: true });
      expect(exitCode, all).toBe(0);
      const heard = model.requests.splice(0).flatMap(({ tasks }) => tasks);
      return [...new Set(heard)].sort();
    }
    await talk(one, ["--branch", "a"]);
    expect(await talk(two, ["--branch", "b"])).toEqual([two]);
    expect(await talk(three, ["--branch", "c", "--from", "b"])).toEqual([two, three].sort());
    expect(await talk(three, ["--branch", "a"], resume)).toEqual([one, three].sort());
  },
);
