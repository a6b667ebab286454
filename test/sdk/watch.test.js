import { writeFileSync } from "node:fs";
import { join } from "node:path";
import { Aborted, InvalidArgument, NoSuchFile, PathRefused, SandboxLost } from "postern";
import { expect, test } from "vitest";
import { noDocker } from "../rig/engines.js";
import { connectTo, failureOf, openOn } from "../rig/sdk.js";
import { newSite } from "../rig/suites.js";

async function started(platform = "local") {
  const site = await newSite(platform);
  await site.start([], { warm: 0 });
  return site;
}

/** Reads on until `last`, and gives each change once. */
async function changesUntil(watch, last) {
  const seen = new Set();
  for await (const { event, type, path } of watch) {
    if (seen.add(`${event} ${type} ${path}`).has(last)) break;
  }
  return [...seen];
}

test("a watch reports files, links and folders as they come, change and go, but not what is ignored", async () => {
  const site = await started();
  expect(site.host().features).toContain("file-watch");
  const box = await openOn(site);
  await box.commands.run("echo built >.gitignore; mkdir built src; echo 1 >src/old");
  const [watch, all] = [await box.files.watch(), await box.files.watch("built", { includeIgnored: true })];
  await box.commands.run("touch built/x; mkdir -p src/a/b; ln -s /etc src/a/b/link");
  expect(await changesUntil(watch, "created symlink src/a/b/link")).toEqual([
    "created directory src/a",
    "created directory src/a/b",
    "created symlink src/a/b/link",
  ]);
  expect(await changesUntil(all, "created file built/x")).toEqual(["created file built/x"]);
  await box.files.write("src/old", "2\n");
  expect(await changesUntil(watch, "changed file src/old")).toEqual(["changed file src/old"]);
  await box.files.rename("src/a", "src/ü\n");
  expect(await changesUntil(watch, "created symlink src/ü\n/b/link")).toEqual(
    expect.arrayContaining(["removed symlink src/a/b/link", "removed directory src/a", "created directory src/ü\n"]),
  );
  await watch.close();
  await box.close();
  for (const ended of [watch, all]) await changesUntil(ended);
});

test("a watch on one file outlasts its replacement and its removal", async () => {
  const { files } = await openOn(await started());
  await files.write("one", "1");
  const watch = await files.watch("one");
  for (const [change, act] of [
    ["changed", () => files.writeMany(["other", "one"].map((path) => ({ path, content: "2" })))],
    ["removed", () => files.remove("one")],
    ["created", () => files.write("one", "3")],
  ]) {
    await act();
    const seen = await changesUntil(watch, `${change} file one`);
    expect([seen.at(-1), seen.filter((line) => !line.endsWith(" one"))]).toEqual([`${change} file one`, []]);
  }
});

test("a watch does not follow a link that takes its folder's place", async () => {
  const box = await openOn(await started());
  await box.commands.run("mkdir watched other; touch watched/old other/elsewhere");
  const watch = await box.files.watch("watched");
  await box.commands.run("mv watched moved; ln -s other watched");
  const seen = await changesUntil(watch, "removed file watched/old");
  await box.commands.run("rm watched; mkdir watched; touch watched/new");
  seen.push(...(await changesUntil(watch, "created file watched/new")));
  expect(seen).toEqual(["removed file watched/old", "created file watched/new"]);
});

test("a change that has no event is found by a scan", async () => {
  const box = await openOn(await started());
  // A write through a second name, in a folder that is not watched, tells the first one's folder nothing.
  await box.commands.run("mkdir watched; echo 1 >watched/file; ln watched/file second");
  const watch = await box.files.watch("watched");
  await box.commands.run("echo 2 >>second");
  expect(await changesUntil(watch, "changed file watched/file")).toEqual(["changed file watched/file"]);
});

test("a watch refuses what it cannot see, and its loop throws when it is cut off", async () => {
  const site = await started();
  const box = await openOn(site);
  expect(await failureOf(box.files.watch("none"))).toBeInstanceOf(NoSuchFile);
  expect(await failureOf(box.files.watch("/etc"))).toBeInstanceOf(PathRefused);
  expect(await failureOf(box.files.watch(".", { recursive: true }))).toBeInstanceOf(InvalidArgument);
  const stop = new AbortController();
  const [aborted, lost] = [await box.files.watch(".", { signal: stop.signal }), await box.files.watch()];
  stop.abort();
  expect(await failureOf(changesUntil(aborted))).toBeInstanceOf(Aborted);
  await (await (await connectTo(site)).sandbox(box.id)).close();
  expect(await failureOf(changesUntil(lost))).toBeInstanceOf(SandboxLost);
});

test("stat and list give the owner, and a link's target", async () => {
  const box = await openOn(await started());
  const { stdout } = await box.commands.run("touch file; ln -s ./file link; ln -s none lost; stat -c '%u %g %U' file");
  const { uid, gid, owner, linkTarget } = await box.files.stat("file");
  expect([`${uid} ${gid} ${owner}\n`, linkTarget]).toEqual([stdout.replace("UNKNOWN", uid), undefined]);
  expect(await box.files.stat("link")).toMatchObject({ type: "file", linkTarget: "./file" });
  expect((await box.files.list()).at(-1)).toMatchObject({ name: "lost", type: "symlink", linkTarget: "none", owner });
});

test.skipIf(noDocker())("in a container, a watch sees the user's edits, and every call has its notices", async () => {
  const site = await started("docker");
  const told = [];
  const box = await (await connectTo(site, { onNotice: (notice) => told.push(notice) })).open();
  const watch = await box.files.watch();
  writeFileSync(join(site.workspace, "mine"), "");
  expect(await changesUntil(watch, "created file mine")).toEqual(["created file mine"]);
  const about = (folder) => [expect.stringContaining(`${folder}/.envrc`)];
  await box.files.write("a/.envrc", "true");
  expect(told).toEqual(about("a"));
  expect((await box.shell.run("mkdir b; echo true >b/.envrc")).notices).toEqual(about("b"));
  const job = await box.jobs.start("mkdir c; echo true >c/.envrc");
  expect((await box.jobs.collect(job, { waitMs: 60_000 })).notices).toEqual(about("c"));
  expect(told).toEqual(["a", "b", "c"].flatMap(about));
});
