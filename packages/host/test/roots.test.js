import * as fs from "node:fs";
import { dirname, join, relative } from "node:path";
import { markWritable } from "@postern/system";
import tar from "tar-stream";
import { expect, test, vi } from "vitest";
import { scratch } from "../../../test/rig/scratch.js";
import { testCleanup } from "../../../test/rig/suites.js";
import { hostRoot } from "../src/images/host-root.ts";
import { unpackRoot } from "../src/images/unpack-image.ts";

/** A home with these programs (`*`), other files, and links (`NAME -> TARGET`). */
function homeWith(entries) {
  const home = scratch(testCleanup());
  for (const entry of entries) {
    const [name, target] = entry.replace(/\*$/, "").split(" -> ");
    fs.mkdirSync(dirname(join(home, name)), { recursive: true });
    if (target) fs.symlinkSync(target, join(home, name));
    else fs.writeFileSync(join(home, name), "", { mode: entry.endsWith("*") ? 0o755 : 0o644 });
  }
  return home;
}

const rootFor = (home, folders, { closed = [], env = {} } = {}) =>
  hostRoot(
    { ...env, PATH: folders.map((folder) => join(home, folder)).join(":") },
    home,
    closed.map((path) => join(home, path)),
  );

const takenFrom = (home, { mounts }) =>
  mounts.flatMap(({ source }) => (source.startsWith(home) ? relative(home, source) : [])).sort();

test("a toolchain comes with its libraries, and without the logins, settings and data beside them", () => {
  const home = homeWith([
    ...[".cargo/bin/rustup*", ".cargo/credentials.toml", ".cargo/registry/crate", ".rustup/settings.toml"],
    ...["node/bin/node*", "node/lib/node_modules/npm/cli.js", "node/etc/npmrc"],
    ...[".local/bin/tool*", ".local/share/keyrings/login", ".local/lib/thing"],
    ...["bin/script*", "bin/.env", "lib/private", ".ssh/id_ed25519"],
    ...["sdk/bin/go*", "sdk/pkg/tool/compile*", "sdk/src/fmt/print.go", "go/bin/gopls*", "go/src/work/main.go"],
  ]);
  const folders = [".cargo/bin", "node/bin", ".local/bin", "bin", "sdk/bin", "go/bin", "missing", ".", ".."];
  const env = { GOROOT: join(home, "sdk"), SECRET_DIR: join(home, ".ssh"), API_KEY: "key" };
  const root = rootFor(home, folders, { env });
  expect(takenFrom(home, root).join(" ")).toBe(".cargo/bin .local/bin .rustup bin/script go/bin node/bin node/lib sdk");
  expect(root.env).toEqual({ GOROOT: env.GOROOT, RUSTUP_HOME: join(home, ".rustup"), PATH: expect.any(String) });
  expect(root.env.PATH.split(":").slice(0, 6)).toEqual(folders.slice(0, 6).map((folder) => join(home, folder)));
});

test("of a user's own folder of programs it takes only those, wherever that is and whoever the user", () => {
  const home = homeWith([
    ...["bin/script*", "bin/backup.conf", "bin/.git/config", "bin/.env*", "bin/notes/todo"],
    ...[".local -> disk/local", "disk/local/bin/tool*", "disk/local/share/keyrings/login"],
    ...["xdg/bin/tool*", "xdg/share/keyrings/login", "kit/bin/tool*", "kit/bin/tool.jar", "kit/bin/.git/config"],
    ...["other/.profile", "other/bin/tool*", "other/tools/private", "other/lib/private", "other/script*"],
  ]);
  const folders = ["bin", ".local/bin", "xdg/bin", "kit/bin", "other/bin", "other"];
  const root = rootFor(home, folders, { env: { XDG_DATA_HOME: join(home, "xdg/share") } });
  expect(takenFrom(home, root).join(" ")).toBe(
    "bin/script disk/local/bin kit/bin/tool kit/bin/tool.jar other/bin xdg/bin",
  );
});

test("of a folder on the PATH that is not named for programs, it takes only those and their libraries", () => {
  const home = homeWith(["things/zig*", "things/lib/std.zig", "things/letter.pdf", "things/project/.env"]);
  expect(takenFrom(home, rootFor(home, ["things"]))).toEqual(["things/lib", "things/zig"]);
});

test("a link on the PATH brings the program that it leads to, and never a file that is no program", async () => {
  const home = homeWith([
    ...["bin/black -> ../venvs/current/bin/black", "venvs/current -> black", "venvs/black/bin/black*"],
    ...["venvs/black/lib/code.py", "venvs/other/bin/other*", "bin/one -> ../apps/one", "apps/one*", "apps/two*"],
    ...["bin/tsc -> ../npm/node_modules/ts/cli.js", "npm/node_modules/ts/cli.js*", "npm/.npmrc"],
    ...["bin/key -> ../.ssh/id_ed25519", ".ssh/id_ed25519", "bin/all -> ..", "bin/loop -> loop"],
  ]);
  const root = rootFor(home, ["bin"]);
  expect(takenFrom(home, root).join(" ")).toBe("apps/one bin npm/node_modules venvs/black/bin venvs/black/lib");
  const rootfs = join(scratch(testCleanup()), "rootfs");
  await root.fill(rootfs);
  expect(fs.readlinkSync(join(rootfs, home, "venvs/current"))).toBe("black");
});

test("neither Postern's own folders nor what a sandbox could write come with a toolchain", () => {
  vi.stubEnv("XDG_STATE_HOME", scratch(testCleanup()));
  testCleanup().add(() => vi.unstubAllEnvs());
  const home = homeWith([
    ...["kit/bin/tool*", "kit/lib/code", "kit/lib/state/claims", "tree/bin/own*"],
    ...["project/bin -> ../private/bin", "private/bin/program*", "kit/bin/linked -> ../../project/cli", "project/cli*"],
  ]);
  markWritable(join(home, "project"));
  const root = rootFor(home, ["kit/bin", "tree/bin", "project/bin"], { closed: ["kit/lib/state", "tree"] });
  expect(takenFrom(home, root)).toEqual(["kit/bin", "kit/lib/code"]);
});

test("of /etc and /usr, it takes no folder that is a place for secrets", () => {
  const { mounts } = hostRoot({ PATH: "/etc:/:/usr/bin:relative" }, homeWith([]), []);
  const has = (path) => mounts.some(({ source }) => `${path}/`.startsWith(`${source}/`));
  const secrets = ["/etc/shadow", "/etc/ssl/private", "/etc/ssh", "/etc/npmrc", "/usr/local/etc", "/usr/etc", "/run"];
  expect(secrets.filter(has)).toEqual([]);
  expect(has("/usr/bin/env") && mounts.every(({ readOnly }) => readOnly)).toBe(true);
});

function unpacked(dir, headers) {
  const archive = tar.pack();
  for (const header of headers) archive.entry(header, header.type ? "" : "text");
  archive.finalize();
  return unpackRoot(join(dir, "rootfs"), archive);
}

test("an image keeps its hard links, and loses its devices and its set-user-id bits", async () => {
  const dir = scratch(testCleanup());
  await unpacked(dir, [
    { name: "bin/", type: "directory", mode: 0o555 },
    { name: "bin/su", mode: 0o4755 },
    { name: "bin/again", type: "link", linkname: "bin/su" },
    { name: "bin/disk", type: "block-device", devmajor: 8 },
    { name: "bin/same-disk", type: "link", linkname: "bin/disk" },
  ]);
  const stats = (path) => fs.statSync(join(dir, "rootfs", path));
  expect(fs.readdirSync(join(dir, "rootfs/bin")).sort()).toEqual(["again", "su"]);
  expect([stats("bin").mode & 0o7777, stats("bin/su").mode & 0o7777, stats("bin/su").nlink]).toEqual([0o755, 0o755, 2]);
});

test.for([
  { name: "out/planted" },
  { name: "../planted" },
  { name: "copy", type: "link", linkname: "../outside" },
  { name: "copy", type: "link", linkname: "out/outside" },
  { name: "out/planted", type: "link", linkname: "file" },
])("an image's entry $name reaches nothing outside its root", async (entry) => {
  const dir = homeWith(["outside"]);
  const before = [{ name: "file" }, { name: "out", type: "symlink", linkname: dir }];
  await expect(unpacked(dir, [...before, entry])).rejects.toThrow();
  expect(fs.readdirSync(dir).sort()).toEqual(["outside", "rootfs"]);
  expect(fs.statSync(join(dir, "outside")).nlink).toBe(1);
});
