import { once } from "node:events";
import { createServer } from "node:net";
import { describe, expect, test } from "vitest";
import { noDocker } from "../rig/engines.js";
import { until } from "../rig/scratch.js";
import { skipAll, testCleanup } from "../rig/suites.js";
import { LOCAL, User } from "./user.js";

const shown = (user, name, wanted) =>
  until(async () => (await user.runs()).find((run) => run.name === name && wanted(run)), String(wanted));

test("ls --watch rings once when a run starts to wait, and wait returns then and at its end", async () => {
  const user = new User();
  const script = "echo busy; until [ -e go ]; do sleep 0.1; done; node ask.js";
  // As Claude Code does under iTerm2, it keeps asking where the cursor is.
  user.write(
    "ask.js",
    String.raw`
    process.stdin.setRawMode(true).on("data", (keys) => keys.includes("\r") && process.exit(3));
    process.stdout.write("what now? ");
    setInterval(() => process.stdout.write("\x1b[6n"), 200);`,
  );
  await user.sh(script, [...LOCAL, "-d", "-t", "--name", "fix"]);
  const watching = user.terminal(["ls", "--watch"]);
  await watching.shows(/^fix +working /m);
  expect(watching.raw).not.toContain("\x07");
  const waited = user.postern(["wait", "fix"]);
  user.write("go", "");
  expect(await waited).toMatchObject({ exitCode: 0, stdout: "fix: waiting\n" });
  await watching.shows(/^fix +waiting /m);

  const attached = user.terminal(["attach", "fix"]);
  await attached.shows("what now?");
  attached.type("nothing\r");
  await attached.ended;
  expect(await user.postern(["wait", "fix"])).toMatchObject({ exitCode: 3, stdout: "fix: exit 3\n" });
  await watching.shows(/^fix +exit 3 /m);
  expect(watching.raw.split("\x07")).toHaveLength(2);
  watching.type("\x03");
  expect(await watching.ended).toBe(0);
  await until(() => watching.emulator.buffer.active.type === "normal");
  expect(await user.postern(["wait", "fix", "typo"])).toMatchObject({
    exitCode: 125,
    stderr: expect.stringContaining("no run is named"),
  });
});

test("a flood leaves the screen whole for whoever attaches, and a notification reaches them", async () => {
  const user = new User();
  const flood = String.raw`yes "$(printf '\033[3;1Hstep on and on')" | tr -d '\n' | head -c 6000000`;
  const script = String.raw`printf '\033[?1049h\033[Htitle'; ${flood}; printf '\033[3;1H\033[Kover'; touch over; read _; printf '\033]9;done\007'`;
  await user.sh(script, [...LOCAL, "-d", "-t", "--name", "fix"]);
  await until(async () => (await user.postern(["exec", "fix", "test", "-e", "over"])).exitCode === 0);
  const terminal = user.terminal(["attach", "fix"]);
  await terminal.shows(/^title\n\nover$/m);
  terminal.type("\r");
  await until(() => terminal.raw.includes("\x1b]9;done\x07"));
});

describe("a running sandbox", () => {
  skipAll(noDocker());

  test("is listed with its port, changes and needs, and takes a forward", async () => {
    const user = new User();
    const service = createServer((socket) => socket.end("from the host")).listen(0, "127.0.0.1");
    await once(service, "listening");
    testCleanup().add(() => service.close());
    const { port } = service.address();
    const inside = (code) => user.postern(["exec", "fix", "--", "node", "-e", code]);
    const server = `require("net").createServer(() => process.exit()).listen(4000, "127.0.0.1", () => {
      for (const name of ["notes.txt", ".envrc"]) require("fs").writeFileSync(name, "echo");
      require("dns").lookup("refused.test", () => {});
    })`;
    await user.run(["-d", "--name", "fix", "-p", "0:3000", "--", "node", "-e", server]);
    const run = await shown(user, "fix", ({ held, changed, refused }) => held && changed && refused.length > 0);
    expect(run).toMatchObject({ state: "running", ports: [{ port: 3000 }], changed: 1, held: 1, tokens: 0 });
    expect((await user.postern(["ls"])).stdout).toMatch(
      /^fix +running +\w+ +\d+:3000 +1 +refused refused.test, 1 held /m,
    );
    await user.postern(["allow", "--name", "fix", "refused.test"]);
    expect(await user.runs()).toMatchObject([{ refused: [] }]);

    const allowed = await user.postern(["allow", "--name", "fix", `localhost:${port}`]);
    expect(allowed).toMatchObject({ exitCode: 125, stdout: "" });
    expect(allowed.stderr).toContain(`postern port fix --forward ${port}`);
    const forward = (...words) => user.postern(["port", "fix", "--forward", ...words]);
    const read = `require("net").connect(${port}, "localhost").pipe(process.stdout)`;
    expect((await forward(`${port}`)).stdout).toBe(`localhost:${port} <- ${port}\n`);
    expect((await inside(read)).stdout).toBe("from the host");
    expect((await forward(`4000:localhost:${port}`)).stderr).toContain("port 4000 inside is in use");
    await forward(`${port}`, "--remove");
    expect((await inside(read)).stdout).toBe("");
    await forward(`${port}`);
    expect((await inside(read)).stdout).toBe("from the host");

    await inside('require("fs").writeFileSync("last.txt", ""); require("net").connect(4000, "127.0.0.1")');
    expect((await user.postern(["wait", "fix"])).stdout).toBe("fix: exit 0\n");
    expect(await user.runs()).toMatchObject([{ state: "ended", changed: 2, held: 1 }]);
    await user.postern(["apply"], { cwd: user.work });
    expect(await user.runs()).toMatchObject([{ held: 0 }]);
  });
});
