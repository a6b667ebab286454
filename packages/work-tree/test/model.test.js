import { execFileSync } from "node:child_process";
import fs from "node:fs";
import { syncBuiltinESMExports } from "node:module";
import { dirname, join } from "node:path";
import { placeholdersIn } from "@postern/system";
import fc from "fast-check";
import { expect, onTestFinished, test } from "vitest";
import { unless } from "../../../test/rig/engines.js";
import { findProgram } from "../../../test/rig/programs.js";
import { Cleanup, scratch } from "../../../test/rig/scratch.js";
import { Side } from "../src/files/side.ts";
import { textOf } from "../src/files/tree-path.ts";
import { listing, newFolders, write } from "./two-folders.js";

const SEEDS = (process.env.SEEDS ?? "1,2,3").split(",").map(Number);
const STORIES = Number(process.env.STORIES ?? 25);
const POLICY = { hide: ["**/key", "vault"] };
const HIDDEN = /(^|\/)key(\/|$)|^vault(\/|$)/i;
const TOKEN = `ghp_${"q7Zk2Lw9Xc4Vb8Nm1Rt5Yh3Jd6Fg0PsUeAiO"}`;
const HELD = /(^|\/)\.envrc(\/|$)/;
/** A file that stays out whole, and one that goes in with placeholders. */
const WITHHELD = /(^|\/)\.(netrc|env)$/;
/** The calls by which the sync changes a disk. Before any of them, a kill or someone's edit may come. */
const CHANGING = [
  "renameSync",
  "linkSync",
  "unlinkSync",
  "rmdirSync",
  "mkdirSync",
  "symlinkSync",
  "writeFileSync",
  "fchmodSync",
  "rmSync",
];
const real = Object.fromEntries(CHANGING.map((name) => [name, fs[name]]));

const name = fc.constantFrom("a", "a", "b", "b", "A", "ä \n", "key", "vault", ".envrc", ".env", ".netrc");
const path = fc.array(name, { minLength: 1, maxLength: 3 }).map((names) => names.join("/"));
const edit = fc.record({
  side: fc.constantFrom("user", "sandbox"),
  kind: fc.constantFrom("write", "write", "write", "save", "rename", "remove", "link", "escape", "mode", "folder"),
  path,
  to: path,
});
/** `at` counts the sync's own changes until the edits, or the kill, happen in the midst of its work. */
const step = fc.record({
  edits: fc.array(edit, { maxLength: 5 }),
  during: fc.array(edit, { maxLength: 2 }),
  at: fc.nat(16),
  end: fc.constantFrom("settle", "settle", "settle", "kill", "restart"),
});

/** Runs `interrupt` before the sync's change number `at`. If that throws, so does every later change, as after a kill. */
function interruptAt(at, interrupt) {
  let [count, isInside, death] = [0, false, undefined];
  for (const call of CHANGING) {
    fs[call] = (...args) => {
      if (death) throw death;
      if (!isInside && count++ === at) {
        isInside = true;
        death = interrupt();
        isInside = false;
        if (death) throw death;
      }
      return real[call](...args);
    };
  }
  syncBuiltinESMExports();
  return () => {
    Object.assign(fs, real);
    syncBuiltinESMExports();
  };
}

class Story {
  /** Each text that the user wrote, and did not write over or delete themselves. */
  mine = new Set();
  #count = 0;

  constructor(options) {
    this.folders = newFolders({}, options);
    this.outside = join(this.folders.dir, "outside");
    write(this.outside, { a: "outside", "b/a": "outside" });
  }

  /** Does what a program would, unless the path has a link or a file above it. */
  perform({ side, kind, path, to }) {
    const top = side === "user" ? this.folders.workspace : this.folders.tree;
    const isPlain = (at) =>
      dirname(at) === "." ||
      (isPlain(dirname(at)) &&
        fs.lstatSync(join(top, dirname(at)), { throwIfNoEntry: false })?.isDirectory() !== false);
    if (!isPlain(path) || !isPlain(to)) return;
    // To give a hidden file another name is to show it, and a hidden link to what is shown is refused.
    if (side === "user" && kind === "link" && HIDDEN.test(path)) return;
    if (side === "user" && kind === "rename" && WITHHELD.test(path)) return;
    if (side === "user" && kind === "rename" && (HIDDEN.test(path) || HIDDEN.test(to) || path.split("/").length < 3))
      return;
    const [place, before] = [join(top, path), side === "user" ? textsIn(top) : []];
    const stats = fs.lstatSync(place, { throwIfNoEntry: false });
    const isSecret = side === "user" && (HIDDEN.test(path) || WITHHELD.test(path));
    // By its content alone.
    const token = side === "user" && path.endsWith("A") ? `SECRET ${TOKEN}` : side;
    const words = `${isSecret ? "SECRET" : token}${HELD.test(path) ? " runs" : ""} ${++this.#count};`;
    const text = path.endsWith(".env") ? `PASSWORD=${words}` : words;
    const clear = () => fs.rmSync(place, { recursive: true, force: true });
    try {
      fs.mkdirSync(dirname(place), { recursive: true });
      if (kind === "rename") fs.renameSync(place, join(top, to));
      else if (kind === "mode")
        stats?.isSymbolicLink() ||
          fs.chmodSync(place, stats?.isDirectory() ? 0o750 : 0o600 + (this.#count % 2) * 0o100);
      else if (kind === "remove") clear();
      else if (kind === "save" || (kind === "write" && stats?.isFile())) {
        fs.writeFileSync(kind === "save" ? `${place}~` : place, text);
        if (stats?.isDirectory()) clear();
        if (kind === "save") fs.renameSync(`${place}~`, place);
      } else {
        clear();
        if (kind === "write") fs.writeFileSync(place, text);
        else if (kind === "folder") fs.mkdirSync(place);
        else fs.symlinkSync(kind === "link" ? "b" : this.outside, place);
      }
    } catch (error) {
      if (!["ENOENT", "ENOTDIR", "EISDIR", "ENOTEMPTY", "EINVAL", "EEXIST"].includes(error.code)) throw error;
    }
    if (side !== "user") return;
    const after = textsIn(top);
    for (const gone of before) if (!after.includes(gone)) this.mine.delete(gone);
    if (after.includes(text)) this.mine.add(text);
  }

  async open() {
    this.copy = this.folders.newCopy(POLICY);
    this.leave = await this.copy.enter(undefined, false);
  }

  async close() {
    await this.leave(false);
    await this.copy.close();
  }

  async play({ edits, during, at, end }) {
    for (const one of edits) this.perform(one);
    const restore = interruptAt(at, () => {
      for (const one of during) this.perform(one);
      return end === "kill" ? new Error("killed") : undefined;
    });
    try {
      await this.copy.settle("copy");
      if (end !== "settle") await this.close().catch(() => {});
    } finally {
      restore();
    }
    if (end !== "settle") await this.open();
    this.checkSafety();
  }

  checkSafety() {
    const { workspace, folder, records } = this.folders;
    expect(textsIn(folder).filter((text) => text.includes("SECRET"))).toEqual([]);
    expect(listing(this.outside)).toEqual({ a: "file 644 outside", b: "folder 755", "b/a": "file 644 outside" });
    const kept = [...textsIn(workspace), ...(fs.existsSync(records().path) ? textsIn(records().path) : [])];
    expect([...this.mine].filter((text) => !kept.includes(text))).toEqual([]);
    const home = Object.entries(listing(workspace));
    expect(home.filter(([path, what]) => (HIDDEN.test(path) || HELD.test(path)) && what.includes("sandbox"))).toEqual(
      [],
    );
    const secrets = [...this.mine].filter((text) => text.includes("SECRET"));
    expect(home.filter(([, what]) => placeholdersIn(what).length > 0)).toEqual([]);
    expect(secrets.filter((text) => !home.some(([, what]) => what.endsWith(text)))).toEqual([]);
  }

  /** The sides differ only in what is hidden, held or said to be waiting, and the folders around those. */
  async checkConvergence(ignoresCase) {
    const { workspace, tree, records } = this.folders;
    await this.close();
    await this.open();
    await this.close();
    this.checkSafety();
    const [user, copy] = [listing(workspace), listing(tree)];
    const all = [...new Set([...Object.keys(user), ...Object.keys(copy)])];
    expect(all.filter((path) => path.includes(".postern-"))).toEqual([]);
    const held = records()
      .waiting()
      .flatMap((log) => log.all().flatMap(({ path, waits }) => (waits.state === "held" ? textOf(path) : [])));
    const clashing = ignoresCase
      ? all.filter((path) => all.some((other) => other !== path && other.toLowerCase() === path.toLowerCase()))
      : [];
    const isWithheld = (path) =>
      user[path]?.includes("SECRET") || (WITHHELD.test(path.replace(/~$/, "")) && user[path]?.includes("user"));
    const apart = [...all.filter((path) => HIDDEN.test(path) || isWithheld(path)), ...held, ...clashing];
    const isExcused = (path) =>
      apart.some((other) => `${other}/`.startsWith(`${path}/`) || path.startsWith(`${other}/`));
    const shown = (what) => (ignoresCase ? what?.replace(/^(file|folder) \d+/, "$1") : what);
    expect(all.filter((path) => shown(user[path]) !== shown(copy[path]) && !isExcused(path))).toEqual([]);
  }
}

const textsIn = (top) => Object.values(listing(top)).flatMap((what) => /^file \d+ (.*)/s.exec(what)?.[1] ?? []);

async function tellStories(seed, stories, newWorkspace) {
  const property = fc.asyncProperty(fc.array(step, { minLength: 3, maxLength: 8 }), async (steps) => {
    const story = new Story({ workspace: newWorkspace?.() });
    await story.open();
    try {
      for (const one of steps) await story.play(one);
    } catch (error) {
      await story.close();
      throw error;
    }
    await story.checkConvergence(newWorkspace !== undefined);
  });
  await fc.assert(property, { seed, numRuns: stories });
}

test.for(SEEDS)(
  "whatever both sides do, and whenever Postern is killed, nothing is lost or leaks (seed %i)",
  async (seed) => {
    await tellStories(seed, STORIES);
    expect.hasAssertions();
  },
);

test("the same holds when the user's disk ignores letter case", async ({ skip }) => {
  const lacks = unless(
    findProgram("lowntfs-3g") && fs.existsSync("/dev/fuse") && process.getuid() === 0,
    "it needs ntfs-3g, FUSE and root",
  );
  skip(Boolean(lacks), lacks);
  const cleanup = new Cleanup();
  onTestFinished(() => cleanup.run());
  const dir = scratch(cleanup);
  const sh = (script) =>
    execFileSync("sh", ["-ec", script], {
      cwd: dir,
      stdio: "pipe",
      env: { PATH: `${process.env.PATH}:/usr/sbin:/sbin` },
    });
  sh("mkdir mounted; truncate -s 32M disk; mkntfs -qfF disk; lowntfs-3g -o ignore_case disk mounted");
  cleanup.add(() => sh("umount -l mounted"));
  await tellStories(SEEDS[0], Math.ceil(STORIES / 2), () =>
    fs.mkdtempSync(join(dir, "mounted/project-")).toLowerCase(),
  );
  sh("touch mounted/name");
  const side = new Side(join(dir, "mounted"));
  cleanup.add(() => side[Symbol.dispose]());
  expect(["name", "NAME", "other"].map((name) => side.has(name))).toEqual([undefined, undefined, false]);
});
