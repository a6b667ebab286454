import * as fs from "node:fs";
import { join } from "node:path";
import { parseEnv } from "node:util";
import { dotenvValues, placeholderFor } from "@postern/system";
import { expect, onTestFinished, test, vi } from "vitest";
import { rulesOfCheckout } from "../src/copies/policy-rules.ts";
import { checkedAsCopied, valuesFinder } from "../src/copies/secrets/findings.ts";
import { withUsersValues } from "../src/copies/secrets/users-values.ts";
import { UserRepository } from "../src/copies/user-repository.ts";
import { contentOf, pour } from "../src/files/content.ts";
import { Side } from "../src/files/side.ts";
import { listing, newFolders, POLICY, write } from "./two-folders.js";

const RANDOM = "q7Zk2Lw9Xc4Vb8Nm1Rt5Yh3Jd6Fg0PsUeAiO";
const TOKEN = `ghp_${RANDOM}`;
const DOTENV = "PORT=3000\nDB_PASSWORD=hunter2\n";
const MASKED = `PORT=3000\nDB_PASSWORD=${placeholderFor("DB_PASSWORD")}\n`;
const COMMIT = "git -c user.name=a -c user.email=a@b commit -qm a";
const KEYS = { keys: { variables: ["ROUTE_KEY"], files: [], bound: [] } };
const MIB = 1024 * 1024;

const filesIn = (top) => Object.entries(listing(top)).flatMap(([path, what]) => (what.startsWith("file") ? path : []));
const read = (top, path) => fs.readFileSync(join(top, path), "utf8");

test("untracked credentials stay out, by name or by content, and one line says so at each start", async () => {
  const tracked = { "fixture.txt": TOKEN, "k8s/secrets.yaml": "a: b" };
  const folders = newFolders(tracked);
  folders.user(`git init -q; git add .; ${COMMIT}; echo more ${TOKEN}x >> fixture.txt`);
  const ordinary = {
    ".env.example": "DB_PASSWORD=change",
    ".env.template": "TOKEN=yours",
    "new.js": 'token = "ghp_xxxx"',
  };
  write(folders.workspace, { ...ordinary, ".env": DOTENV, ".netrc": "a", "notes.txt": TOKEN, "store.p12": "\0" });
  for (const _ of [1, 2]) {
    expect(await folders.run("cat .env")).toBe(MASKED);
    expect(filesIn(folders.tree).sort()).toEqual([".env", ...Object.keys({ ...ordinary, ...tracked })].sort());
    expect(folders.said()).toEqual([
      "withheld from the sandbox: .netrc, notes.txt, store.p12; the secret values in .env (--show PATH or --show NAME lets one in)",
    ]);
  }
  expect(read(folders.workspace, ".env")).toBe(DOTENV);
});

test("a placeholder holds a large file back wherever it lies, also across two chunks", async () => {
  const { run, workspace } = newFolders();
  const placeholder = "postern-withheld-KEY-0123456789abcdef";
  const offsets = [0, MIB - 40, MIB - 25, MIB - 5, MIB, MIB + 20_000, 2 * MIB - 3];
  const make = (name, at, text) => `(head -c ${at} /dev/zero; echo ${text}; head -c ${MIB} /dev/zero) >${name}`;
  await run([...offsets.map((at) => make(`at-${at}`, at, placeholder)), make("plain", MIB, "text")].join("\n"));
  expect(fs.readdirSync(workspace)).toEqual(["plain"]);
});

test("a secret is found anywhere in a large file, also if it is written while the file is copied", async () => {
  const filler = "\n".repeat(MIB - 10);
  const folders = newFolders({ "a.log": filler + TOKEN + filler, "b.log": filler + filler });
  await folders.run("true");
  expect(filesIn(folders.tree)).toEqual(["b.log"]);
  const side = new Side(folders.workspace);
  const content = side.read("a.log");
  for (const one of [content, side]) onTestFinished(() => one[Symbol.dispose]());
  await expect(pour(checkedAsCopied(content, valuesFinder([TOKEN])))).rejects.toMatchObject({ code: "changed" });
});

test("a file that gains a secret during a run leaves the copy, and the user keeps it", async () => {
  const folders = newFolders({ "notes.txt": "none" });
  const { copy, end } = await folders.begin();
  write(folders.workspace, { "notes.txt": TOKEN, ".env": DOTENV });
  await copy.settle("user");
  expect(filesIn(folders.tree)).toEqual([".env"]);
  await end();
  expect([read(folders.workspace, "notes.txt"), read(folders.tree, ".env")]).toEqual([TOKEN, MASKED]);
});

test("a key of the proxy's stays out of every file, tracked or not, and is stored nowhere", async () => {
  const key = "a-plain-key-of-the-proxy";
  const files = { "a.js": key, "b.bin": `\0${key}`, "node_modules/.cache/c": key, ".env": `NOTE=${key}\n` };
  const folders = newFolders(files);
  folders.user(`git init -q; git add a.js; ${COMMIT}`);
  await folders.run("true", KEYS);
  expect(filesIn(folders.tree)).toHaveLength(4);
  vi.stubEnv("ROUTE_KEY", key);
  await folders.run("true", KEYS);
  expect(filesIn(folders.tree)).toEqual([".env"]);
  expect(JSON.stringify(listing(join(folders.dir, "root")))).not.toContain(key);
});

test("a build of the user's that repeats a dotenv secret stays out", async () => {
  const folders = newFolders({ ".env": `SIGNING_SECRET=${RANDOM}`, "dist/a.js": `f("${RANDOM}")`, "dist/b.js": "f()" });
  await folders.run("true");
  expect(filesIn(folders.tree)).toEqual([".env", "dist/b.js"]);
});

test("an editor's drafts of a withheld file stay out", async () => {
  const drafts = [".env~", ".env.swp", "#.env#", "sedA1b2C3", "notes.txt.bak", ".notes.txt.swp"];
  const folders = newFolders({ ".env": DOTENV, "notes.txt": TOKEN, "a.txt~": "plain" });
  write(folders.workspace, Object.fromEntries(drafts.map((name) => [name, "hunter2"])));
  await folders.run("true");
  expect(filesIn(folders.tree)).toEqual([".env", "a.txt~"]);
});

test("show lets in a path or a name, and a later run without it has neither", async () => {
  const folders = newFolders({ ".env": `${DOTENV}API_KEY=other\n`, "notes.txt": TOKEN });
  const shown = await folders.run("cat .env notes.txt", { show: ["DB_PASSWORD", "notes.txt"] });
  expect(shown).toBe(`${DOTENV}API_KEY=${placeholderFor("API_KEY")}\n${TOKEN}`);
  await folders.run("cp .env .env.local", { show: [".env"] });
  await folders.run("true");
  expect(JSON.stringify(listing(folders.folder))).not.toMatch(/hunter2|ghp_/);
});

test("a held edit of a file that was shown leaves the copy with the next run, and still waits", async () => {
  const folders = newFolders({ ".env": DOTENV });
  await folders.run("echo A=1 >> .env", { show: [".env"], review: true });
  expect(await folders.run("cat .env")).toBe(MASKED);
  await folders.apply({ paths: [join(folders.workspace, ".env")] });
  expect(read(folders.workspace, ".env")).toBe(`${DOTENV}A=1\n`);
});

test("a name that a sandbox has got into the user's index does not let the real file in", async () => {
  const folders = newFolders({ ".env": DOTENV, "notes.txt": TOKEN });
  folders.user("git init -q");
  await folders.run("echo '!*' > .gitignore");
  const stage = (path) => `git update-index --add --cacheinfo 100644,$(echo x | git hash-object -w --stdin),${path}`;
  folders.user(
    `${[".env", "notes.txt", ".env.local"].map(stage).join(";")}; ${COMMIT}; echo >> notes.txt; cp .env .env.local`,
  );
  await folders.run("true", { hide: ["other"] });
  expect(JSON.stringify(listing(folders.folder))).not.toMatch(/hunter2|ghp_/);
});

test("a withheld file goes in once the user has given it to git", async () => {
  const folders = newFolders({ "notes.txt": TOKEN });
  folders.user("git init -q");
  expect(await folders.run("ls")).toBe("");
  folders.user("git add .");
  expect(await folders.run("cat notes.txt")).toBe(TOKEN);
});

test("a secret that the sandbox made comes home and stays in its copy, unlike one that the user adds", async () => {
  const folders = newFolders();
  await folders.run(`echo APP_KEY=made-inside > .env; echo ${TOKEN} > token.txt; echo a > .netrc`);
  expect(filesIn(folders.workspace)).toEqual([".env", ".netrc", "token.txt"]);
  folders.user("echo DB_PASSWORD=hunter2 >> .env");
  const seen = await folders.run("cat .env token.txt .netrc", { hide: ["other"] });
  expect(seen).toBe(`APP_KEY=made-inside\nDB_PASSWORD=${placeholderFor("DB_PASSWORD")}\n${TOKEN}\na\n`);
});

test("changes to withheld files, placeholders and links to either are held", async () => {
  const folders = newFolders({ ".env": DOTENV, "keys/notes.txt": TOKEN, "other/.netrc": "a" });
  const before = listing(folders.workspace);
  await folders.run(`cp .env baked.js; (head -c ${2 * MIB} /dev/zero; cat .env) > large; ln -s .env public
    echo A=1 >> .env; echo mine > keys/notes.txt; rm -r other`);
  expect(listing(folders.workspace)).toEqual(before);
  const held = folders.said().filter((line) => line.startsWith("held"));
  for (const name of ["baked.js", "large", "public", ".env", "keys/notes.txt"]) expect(held.join()).toContain(name);
});

test("an encrypted file's plain text stays out although it is tracked, and a sandbox cannot unmark it", async () => {
  const folders = newFolders({ ".gitattributes": "*.enc filter=git-crypt\n", "a.enc": "plain", "b.txt": "b" });
  folders.user(`git init -q; git config filter.git-crypt.clean base64; git add .; ${COMMIT}`);
  const { copy, end } = await folders.begin();
  expect([filesIn(folders.tree), copy.hidden()]).toEqual([[".gitattributes", "b.txt"], ["a.enc"]]);
  folders.sandbox("rm .gitattributes");
  await end();
  expect(filesIn(folders.workspace)).toContain(".gitattributes");
});

test("a commit waits for what a file would wait for", async () => {
  const { workspace, tree } = newFolders({ ".env": DOTENV, "notes.txt": TOKEN, "a.js": "" });
  const repository = new UserRepository(workspace, { uid: process.getuid(), gid: process.getgid() });
  const rules = rulesOfCheckout({ ...POLICY, hide: ["vault"] }, workspace, tree, repository);
  const holds = async (path, text, kind = "file") =>
    Boolean(await rules.reasonToHoldCommitted(path, text && contentOf({ kind, mode: 0o644 }, Buffer.from(text))));
  const held = [
    [".env", "a"],
    ["notes.txt"],
    ["vault/a", "a"],
    [".envrc", "a"],
    ["b.js", MASKED],
    ["c", "../x", "link"],
  ];
  for (const change of held) expect(await holds(...change), change[0]).toBe(true);
  for (const change of [["a.js"], ["b.js", TOKEN], ["c", "a.js", "link"]]) expect(await holds(...change)).toBe(false);
});

test("the user's values are put back in their own file, and never where a sandbox would see them", () => {
  const { workspace } = newFolders({ ".env": DOTENV, "built.js": "hunter2", "plain.js": "a" });
  const placeholder = placeholderFor("DB_PASSWORD");
  const applied = (path, text) => {
    const result = withUsersValues(workspace, path, Buffer.from(text));
    return typeof result === "string" ? `refused: ${result}` : result.toString();
  };
  expect(applied(".env", `A=1\n${MASKED}`)).toBe(`A=1\n${DOTENV}`);
  expect(applied(".env", `PG_PASSWORD=${placeholder}`)).toBe("PG_PASSWORD=hunter2");
  for (const text of [`NOTE=${placeholder}`, `URL=pg://a:${placeholder}@localhost`, `A=${placeholderFor("A")}`])
    expect(applied(".env", text)).toMatch(/^refused/);
  expect(applied("built.js", placeholder)).toMatch(/^refused/);
  for (const path of ["plain.js", "new.js", ".env.local"]) expect(applied(path, MASKED)).toBe(MASKED);
});

test("a proxy learns the real value for the placeholder that a program reads", async () => {
  const folders = newFolders({
    ".env": 'export PLAIN="a b"\r\nPORT=1\r\n',
    "apps/api/.env": "PLAIN=c",
    ".env.example": "PLAIN=d",
  });
  const seen = await folders.run("cat .env", { keys: { ...KEYS.keys, bound: ["PLAIN"] } });
  expect(parseEnv(seen)).toEqual({ PLAIN: placeholderFor("PLAIN"), PORT: "1" });
  expect(dotenvValues(folders.workspace, "PLAIN")).toEqual([
    { file: ".env", value: "a b" },
    { file: "apps/api/.env", value: "c" },
  ]);
});
