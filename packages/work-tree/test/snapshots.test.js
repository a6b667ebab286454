import { execFileSync } from "node:child_process";
import * as fs from "node:fs";
import { dirname, join } from "node:path";
import fc from "fast-check";
import { expect, onTestFinished, test, vi } from "vitest";
import { Cleanup, scratch, until } from "../../../test/rig/scratch.js";
import { holds } from "../../protocol/test/seeded.js";
import { consultIndex } from "../src/history/stat-index.ts";
import {
  compareSnapshots,
  findSecrets,
  indexSnapshot,
  Objects,
  omissionsOf,
  restore,
  takeSnapshot,
} from "../src/index.ts";

function newTree(files = {}) {
  const cleanup = new Cleanup();
  onTestFinished(() => cleanup.run());
  const dir = scratch(cleanup);
  const [tree, objects] = [join(dir, "tree"), new Objects(join(dir, "store/objects"))];
  fs.mkdirSync(tree);
  const write = (name, text) => {
    fs.mkdirSync(dirname(join(tree, name)), { recursive: true });
    fs.writeFileSync(join(tree, name), text);
  };
  for (const [name, text] of Object.entries(files)) write(name, text);
  const sh = (script) => execFileSync("sh", ["-ec", script], { cwd: tree, encoding: "latin1" });
  const take = (options) => takeSnapshot(tree, objects, options);
  async function changesBy(work, options) {
    const previous = await take(options);
    typeof work === "string" ? sh(work) : work();
    return compareSnapshots(objects, previous, await take({ ...options, previous }));
  }
  /** Every name, kind, mode and byte, as other programs see them. */
  const contents = () => sh("find . -printf '%p %y %m %l\\n' -type f -exec cksum {} + | sort");
  return {
    dir,
    tree,
    objects,
    write,
    sh,
    take,
    changesBy,
    contents,
    undo: (changes) => restore(tree, objects, changes),
  };
}

const pathsOf = (changes) => changes.map(({ path }) => path);
const swapped = (changes) => changes.map(({ path, before, after }) => ({ path, before: after, after: before }));

test("any edits are undone to the byte and the mode, and redone", async () => {
  const path = fc.array(fc.constantFrom("a", "b", "ä \n"), { minLength: 1, maxLength: 3 });
  const edit = fc.tuple(fc.constantFrom("file", "link", "folder", "mode", "remove"), path, fc.uint8Array(), fc.nat(63));
  const edits = fc.array(edit, { maxLength: 8 });
  const { tree, changesBy, contents, undo } = newTree();
  function apply([kind, names, bytes, bits]) {
    const whole = join(tree, ...names);
    const at = (end) => fs.lstatSync(join(tree, ...names.slice(0, end)), { throwIfNoEntry: false });
    for (let end = 1; end < names.length; end++) {
      if (at(end)?.isDirectory()) continue;
      fs.rmSync(join(tree, ...names.slice(0, end)), { force: true });
      fs.mkdirSync(join(tree, ...names.slice(0, end)));
    }
    if (kind === "mode") return at()?.isSymbolicLink() === false && fs.chmodSync(whole, 0o700 | bits);
    fs.rmSync(whole, { recursive: true, force: true });
    if (kind === "file") fs.writeFileSync(whole, bytes);
    if (kind === "link") fs.symlinkSync(`nowhere-${bits}`, whole);
    if (kind === "folder") fs.mkdirSync(whole);
  }
  const property = fc.asyncProperty(edits, edits, async (earlier, later) => {
    earlier.forEach(apply);
    const before = contents();
    const changes = await changesBy(() => later.forEach(apply));
    const after = contents();
    expect([undo(changes).refused, contents()]).toEqual([[], before]);
    expect([undo(swapped(changes)).refused, contents()]).toEqual([[], after]);
  });
  await holds(property, 30);
});

test("a name that is not UTF-8 and a read-only folder come back", async () => {
  const { sh, changesBy, contents, undo } = newTree();
  sh("mkdir kept; echo a >kept/\"$(printf 'caf\\351')\"; chmod 555 kept");
  const before = contents();
  const changes = await changesBy("chmod 755 kept; rm -r kept; mkdir made; touch made/file; chmod 555 made");
  expect([undo(changes).refused, contents()]).toEqual([[], before]);
  sh("chmod 755 kept");
});

test("an edit that keeps a file's size and time is seen", async () => {
  const { changesBy } = newTree({ file: "one" });
  const changes = await changesBy("touch -r file ../time; printf two >file; touch -r ../time file");
  expect(pathsOf(changes)).toEqual(["file"]);
});

test("a snapshot follows no link and waits on no FIFO", async () => {
  const { dir, sh, take } = newTree({ "../outside/key": "the secret" });
  sh("ln -s ../outside folder; ln -s ../outside/key file; ln -s . loop; mkfifo pipe .gitattributes");
  expect((await take()).folders.get("")).toMatchObject({ files: "file/folder/loop", folders: [] });
  expect(sh(`grep -rl 'the secret' ${dir}/store || true`)).toBe("");
});

test("undo writes and deletes nothing through a link that has since replaced a folder or a file", async () => {
  const { sh, changesBy, undo } = newTree({ "src/gone": "old", file: "old", "../outside/added": "new\n" });
  const changes = await changesBy("rm src/gone; echo new >src/added; echo new >file");
  sh("rm -r src file; ln -s ../outside src; ln -s ../outside/added file");
  expect(undo(changes).refused.map(([path]) => path)).toEqual(["file", "src/gone"]);
  expect(sh("ls ../outside; cat ../outside/added")).toBe("added\nnew\n");
});

test("undo replaces a hard link, and leaves its other name alone", async () => {
  const { sh, changesBy, undo } = newTree({ file: "old", "../other": "other" });
  undo(await changesBy("ln -f ../other file"));
  expect(sh("cat file ../other")).toBe("oldother");
});

test("bulk is left out by name or by marker, but a marker cannot hide a folder that was recorded", async () => {
  const files = ["node_modules/a", "sub/.git/config", "target/CACHEDIR.TAG", "env/pyvenv.cfg", "src/main", "build/out"];
  const { take, changesBy } = newTree(Object.fromEntries(files.map((name) => [name, ""])));
  expect([...(await take()).leftOut.keys()]).toEqual(["env", "node_modules", "target", "sub/.git"]);
  const changes = await changesBy("touch src/CACHEDIR.TAG; echo edited >src/main; rm target/CACHEDIR.TAG");
  expect(pathsOf(changes)).toEqual(["src/CACHEDIR.TAG", "src/main"]);
});

test("a file that is too large is noticed and not read, and undo never destroys it", async () => {
  const { sh, take, changesBy, undo } = newTree({ small: "kept" });
  const changes = await changesBy("truncate -s 100G small");
  expect(omissionsOf(await take())).toEqual([["small", "too large"]]);
  expect(undo(changes).refused).toEqual([["small", expect.stringContaining("move it away first")]]);
  sh("rm small");
  expect([undo(changes).refused, sh("cat small")]).toEqual([[], "kept"]);
});

test("junk that passes the limits does not stop an edit from being undone", async () => {
  const { sh, changesBy, undo } = newTree({ "z/work": "good" });
  const junk = "mkdir -p a/b; for n in $(seq 20); do echo junk >a/$n; done; echo bad >z/work";
  const changes = await changesBy(junk, { limits: { names: 10, newBytes: 20 } });
  expect(changes.find(({ path }) => path === "a/b").after.leftOut).toContain("limit");
  undo(changes);
  expect(sh("cat z/work")).toBe("good");
});

test("a folder that a run made impossible to record is restored once it is moved away", async () => {
  const { tree, objects, sh, take, undo } = newTree({ "src/deep/main": "good" });
  const previous = await take();
  sh("echo bad >src/deep/main");
  const later = {
    folders: new Map([["", (await takeSnapshot(tree, objects)).folders.get("")]]),
    leftOut: new Map([["src", "not readable"]]),
  };
  const changes = compareSnapshots(objects, previous, later);
  expect(undo(changes).refused).toEqual([["src/deep/main", expect.stringContaining("move it away first")]]);
  sh("mv src ../aside");
  expect([undo(changes).refused, sh("cat src/deep/main")]).toEqual([[], "good"]);
});

test("a damaged copy is never written to the tree", async () => {
  const { objects, sh, changesBy, undo } = newTree({ file: "old" });
  const changes = await changesBy("printf new >file");
  fs.writeFileSync(objects.pathOf(changes[0].before.id), "odd");
  expect([undo(changes).refused, sh("cat file")]).toEqual([[["file", expect.stringContaining("damaged")]], "new"]);
});

test("in a large tree git vouches for what has not changed, misses no change and runs nothing", async () => {
  const { dir, tree, objects, write, sh, take } = newTree();
  for (let n = 0; n < 2100; n++) write(`d${n % 7}/${n}`, n % 2 ? "text" : "");
  sh("git init -q; git config core.fsmonitor 'touch ../ran'; mkfifo .gitattributes; ln -s 6 d6/link; chmod +x d6/13");
  const written = Date.now();
  await until(() => Date.now() > written + 2100);
  const previous = await take();
  indexSnapshot(objects, previous, Date.now());
  sh("touch -r d0/7 ../time; printf next >d0/7; touch -r ../time d0/7; chmod 600 d1/1; rm d2/2; touch d3/new");
  const vouchesFor = await consultIndex(tree, objects, previous.index);
  expect(["d0", "d1", "d2", "d6"].filter((path) => vouchesFor(path, previous.folders.get(path)))).toEqual(["d6"]);

  const seen = async () => pathsOf(compareSnapshots(objects, previous, await take({ previous })));
  const expected = ["d0/7", "d1/1", "d2/2", "d3/new"];
  expect([await seen(), fs.existsSync(join(dir, "ran"))]).toEqual([expected, false]);
  vi.stubEnv("PATH", "/nonexistent");
  expect(await seen().finally(vi.unstubAllEnvs)).toEqual(expected);
  fs.rmSync(objects.pathOf(previous.index));
  expect(await seen()).toEqual(expected);
});

test("secrets are .env files and private keys, and not their templates, certificates or dependencies", () => {
  const key = `-----BEGIN ${"OPENSSH PRIVATE"} KEY-----\n`;
  const secrets = { ".env": "A=1", "tls.pem": key, "api/.env.local": "A=1", "deploy/id_ed25519": key };
  const others = { ".env.example": "A=", ".env.test": "", "ca.pem": "CERTIFICATE", "node_modules/x/test.key": key };
  expect(findSecrets(newTree({ ...secrets, ...others }).tree)).toEqual(Object.keys(secrets));
});
