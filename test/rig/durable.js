import { createHash, randomBytes } from "node:crypto";
import { existsSync, readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { expect, test } from "vitest";
import { homeGate, homeOf } from "../work-tree/rig.js";
import { processesWith, uniqueSeconds } from "./processes.js";
import { until } from "./scratch.js";
import { connectTo, failureOf, gone, sleeping } from "./sdk.js";
import { newSite } from "./suites.js";

const sha256 = (bytes) => createHash("sha256").update(bytes).digest("hex");

/** Shell that waits until the test has called `allow` with this name. */
export const gate = (name) => `until [ -e ${name} ]; do sleep 0.05; done`;
export const allow = (site, name) => writeFileSync(join(site.workspace, name), "");
export const reached = (site, name) => until(() => existsSync(join(site.workspace, name)), `the file ${name}`);

/** A watcher with no spares, which would only slow a test that restarts it. */
export async function served(platform, config = {}) {
  const site = await newSite(platform);
  Object.assign(site.config, { warm: 0, ...config });
  await site.start();
  return site;
}

/** What every engine must do for durable runs. */
export function declareDurableContract(platform) {
  test("a command runs once, with exact input, output and exit code, under watchers that die and stop", async () => {
    const site = await served(platform);
    const input = randomBytes(12_000_000);
    const part = (name) => `dd bs=1000000 count=3 iflag=fullblock 2>/dev/null; echo ${name} >&2; touch ${name}`;
    const script = `echo >>ran; ${part("a")}; ${gate("go")}; ${part("b")}; cat; echo end >&2; exit 7`;
    const launch = site.sh(script, ["--durable"], { input, encoding: "buffer" });
    await reached(site, "a");
    await site.watcher.stop("SIGKILL");
    allow(site, "go");
    await site.start();
    expect(await site.watcher.stop()).toBe(143);
    await site.start();
    const { exitCode, stdout, stderr } = await launch;
    expect([exitCode, sha256(stdout), Buffer.from(stderr).toString().trim()]).toEqual([7, sha256(input), "a\nb\nend"]);
    expect(readFileSync(join(site.workspace, "ran"), "utf8")).toBe("\n");
  });

  test("an open sandbox keeps its files and its durable commands, and loses only the others", async () => {
    const site = await served(platform);
    const box = await (await connectTo(site)).open({ durable: true });
    await box.commands.run("echo kept >/tmp/note");
    const waiting = await box.commands.spawn(`${homeGate("go")}; touch ~/ended; echo in the gap; exit 3`);
    const seconds = uniqueSeconds();
    const ordinary = site.send({ argv: ["sleep", seconds], sandbox: 0 });
    await sleeping(seconds);
    await site.watcher.stop("SIGKILL");
    homeOf(site.root).write("go");
    await homeOf(site.root).gets("ended");
    const sentInTheGap = box.commands.run("cat /tmp/note");
    await site.start();
    expect(await waiting.wait()).toMatchObject({ exitCode: 3, stdout: "in the gap\n" });
    expect((await sentInTheGap).stdout).toBe("kept\n");
    expect((await site.answer(ordinary)).error).toBe("interrupted");
    await gone(seconds);
    const stillThere = await box.commands.spawn(["sleep", seconds]);
    await box.close();
    expect(await failureOf(stillThere.wait())).toMatchObject({ code: "sandbox_lost" });
    expect([site.read("req-0.exit"), processesWith(seconds)]).toEqual(["0\n", []]);
  });
}
