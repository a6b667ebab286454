import { readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { execa } from "execa";
import { afterAll, beforeAll, describe, expect, test } from "vitest";
import { cleanEnv, postern, REPOSITORY } from "../rig/programs.js";
import { Cleanup } from "../rig/scratch.js";
import { newSite, skipAll } from "../rig/suites.js";
import { buildCommit, lacksCommit } from "./earlier-commit.js";

const RELEASED = "5ae7c25";

const reason = lacksCommit(RELEASED);
skipAll(reason);

const cleanup = new Cleanup();
const roots = { today: REPOSITORY };
const built = (which, name) => join(roots[which], "dist", name);

beforeAll(async () => {
  if (!reason) roots.released = await buildCommit(cleanup, RELEASED);
}, 600_000);
afterAll(() => cleanup.run());

async function served() {
  const site = await newSite();
  await site.start();
  return site;
}

const SDK_PROGRAM = `
  const { connect } = await import(process.argv[2]);
  const postern = await connect();
  const box = await postern.open({ home: "compatible" });
  await box.files.write("a.txt", "é\\n");
  const { shell } = box;
  await shell.run("export KEPT=kept");
  const seen = {
    run: (await box.commands.run("cat a.txt -", { stdin: "fed" })).stdout,
    read: await box.files.read("a.txt"),
    missing: await box.files.read("none").catch(({ code }) => code),
    shell: (await shell.run("echo $KEPT")).output,
  };
  await box.close();
  await postern.close();
  console.log(JSON.stringify(seen));`;

describe("the released launcher, with today's watcher,", () => {
  test("runs, feeds, detaches, lists, attaches, cancels and ends the session", async () => {
    const site = await served();
    const cli = (args, options) => site.cli(args, { cli: built("released", "cli.js"), ...options });
    const fed = await cli(["launch", "-e", "A=b", "sh", "-c", "cat; echo $A >&2; exit 7"], { input: "in" });
    expect(fed).toMatchObject({ stdout: "in", stderr: "b\n", exitCode: 7 });
    expect((await cli(["launch", "-t", "stty", "size"])).stdout).toBe("24 80\r\n");
    expect((await cli(["launch", "--timeout", "0.1", "sleep", "600"])).exitCode).toBe(124);
    const n = (await cli(["launch", "-d", "sh", "-c", "echo up; exec sleep 600"])).stdout.trim();
    await site.printed(n, "up");
    expect((await cli(["ps"])).stdout).toContain("sleep 600");
    expect((await cli(["cancel", n])).exitCode).toBe(0);
    expect(await cli(["attach", n])).toMatchObject({ stdout: "up\n", exitCode: 143 });
    expect((await cli(["ping"])).exitCode).toBe(0);
    await cli(["done", "5"]);
    expect(await site.watcher.ended).toBe(5);
  });

  test("has commands, files and a shell through the SDK", async () => {
    const site = await served();
    writeFileSync(join(site.dir, "program.mjs"), SDK_PROGRAM);
    const options = { env: cleanEnv({ POSTERN_MAILBOX: site.mailbox }), extendEnv: false };
    const { stdout } = await execa(
      process.execPath,
      [join(site.dir, "program.mjs"), built("released", "sdk.mjs")],
      options,
    );
    expect(JSON.parse(stdout)).toEqual({ run: "é\nfed", read: "é\n", missing: "no_such_file", shell: "kept\n" });
  });
});

test("every released export, command, flag, setting and request field is still there", async () => {
  async function surface(which) {
    const help = async (...words) => (await postern([...words, "--help"], { cli: built(which, "cli.js") })).stdout;
    const names = [];
    for (const name of ["sdk", "host"]) names.push(...Object.keys(await import(built(which, `${name}.mjs`))));
    for (const command of commands) {
      names.push(
        ...(await help(command)).match(/(?<=^ {2}|, )--?[a-zA-Z][\w-]*/gm).map((flag) => `${command} ${flag}`),
      );
    }
    for (const name of ["config", "request", "control"]) {
      JSON.parse(readFileSync(join(roots[which], `docs/schemas/${name}.json`), "utf8"), (key, value) => {
        if (key === "properties") names.push(...Object.keys(value).map((field) => `${name} ${field}`));
        return value;
      });
    }
    return names;
  }
  const listed = (await postern(["--help"], { cli: built("released", "cli.js") })).stdout;
  const commands = listed.match(/(?<=^ {2})(?!postern|help)[a-z]+/gm);
  const [released, today] = await Promise.all([surface("released"), surface("today")]);
  expect(released.length).toBeGreaterThan(200);
  // A private copy has no guards to lose.
  expect(released.filter((name) => !today.includes(name))).toEqual(["config onGuardLoss"]);
});

test("the released launcher gets its results from today's service, which takes answers away after done", async () => {
  const site = await newSite();
  await site.start(["--keep"]);
  const cli = (args, options) => site.cli(args, { cli: built("released", "cli.js"), ...options });
  const n = (await cli(["launch", "-d", "sh", "-c", "echo kept; exit 7"])).stdout.trim();
  await site.answer(n);
  const slow = cli(["launch", "--done", "head", "-c", "5000000", "/dev/zero"], { buffer: false });
  slow.stdout.pause();
  await expect.poll(() => site.has("done")).toBe(true);
  await expect.poll(() => site.has("done")).toBe(false);
  expect([Buffer.concat(await slow.stdout.toArray()).length, (await slow).exitCode]).toEqual([5_000_000, 0]);
  expect(await cli(["attach", n])).toMatchObject({ stdout: "kept\n", exitCode: 7 });
  expect(await cli(["launch", "--done", "echo", "next"])).toMatchObject({ stdout: "next\n", exitCode: 0 });
});
