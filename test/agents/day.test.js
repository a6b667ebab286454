import { once } from "node:events";
import { cpSync, existsSync, readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { stripVTControlCharacters } from "node:util";
import { execa } from "execa";
import { expect, test } from "vitest";
import WebSocket from "ws";
import { shell } from "../git/rig.js";
import { chosenPort } from "../ports/sockets.js";
import { docker } from "../rig/engines.js";
import { postern, REPOSITORY } from "../rig/programs.js";
import { scratch, until } from "../rig/scratch.js";
import { testCleanup } from "../rig/suites.js";
import { KEY, Project } from "../run/project.js";
import { publish } from "../run/servers.js";
import { folderAt, homeGate } from "../work-tree/rig.js";
import { serveModel } from "./real-agents.js";

const VITE = "node_modules/vite/bin/vite.js";
const module = (text) => `console.log("${text}"); import.meta.hot.accept();\n`;

/** Each is a tool call of the agent's. It waits for the user's turn to be over, and then tells of its own. */
const TURNS = [
  `setsid node ${VITE} >~/vite.log 2>&1 & until grep -q "ready in" ~/vite.log; do sleep 0.1; done`,
  "sed -i s/first/by-the-agent/ theirs.js",
  "node -e 'require(\"./tools/node_modules/greeting\")' >greeted.txt && git add theirs.js greeted.txt && git commit -qm 'agent on main'",
  "git branch --show-current >branch.txt && git add branch.txt && git commit -qm 'agent on a branch'",
  "git status --short >~/status && git log --format=%s >~/log",
].map((command, turn) => `${homeGate(`go-${turn}`)}; ${command}; echo $? >~/done-${turn}`);

/** Copies a package of this repository's, with those that it needs. */
function install(name, folder) {
  const [source, target] = [REPOSITORY, folder].map((top) => join(top, "node_modules", name));
  if (!existsSync(source) || existsSync(target)) return;
  cpSync(source, target, { recursive: true });
  const { dependencies, optionalDependencies } = JSON.parse(readFileSync(join(source, "package.json")));
  for (const needed of Object.keys({ ...dependencies, ...optionalDependencies })) install(needed, folder);
}

/** Listens to a dev server as a browser's page does. Gives a function that waits until it has reloaded a module. */
async function openPage(cleanup, port) {
  const get = async (name) => (await fetch(`http://127.0.0.1:${port}/${name}`)).text();
  const socket = new WebSocket(`ws://127.0.0.1:${port}/`, "vite-hmr");
  const updated = [];
  socket.on("message", (text) => updated.push(...(JSON.parse(text).updates ?? []).map(({ path }) => path)));
  cleanup.add(() => socket.terminate());
  await Promise.all([once(socket, "open"), get("mine.js"), get("theirs.js")]);
  return async (name, text) => {
    await until(() => updated.includes(`/${name}`), `an update of ${name} on port ${port}`);
    await expect.poll(() => get(name)).toContain(text);
    updated.length = 0;
  };
}

async function serveOnHost(cleanup, cwd) {
  const vite = execa(process.execPath, [VITE, "--host", "127.0.0.1", "--port", "0"], { cwd, reject: false });
  let printed = "";
  vite.stdout.on("data", (text) => (printed += text));
  cleanup.add(() => vite.kill() && vite);
  return (await until(() => /127\.0\.0\.1:(\d+)/.exec(stripVTControlCharacters(printed)), "Vite's port"))[1];
}

test("the real claude works in a Vite project while the user edits, installs, commits and switches branches", async () => {
  const cleanup = testCleanup();
  const [project, outside] = [new Project(cleanup), scratch(cleanup)];
  const [user, root] = [folderAt(project.work), join(project.dir, "root")];
  const [sh, home] = [shell(project.work, { HOME: project.dir }), folderAt(join(root, "state/sandbox/claude"))];
  writeFileSync(join(outside, "commands.json"), JSON.stringify(TURNS));
  await publish(cleanup, outside, { name: "greeting" }, { "index.js": 'console.log("from npm")' });
  const model = await serveModel(cleanup, outside);

  user.write(
    "index.html",
    '<script type="module" src="/mine.js"></script><script type="module" src="/theirs.js"></script>',
  );
  for (const name of ["mine.js", "theirs.js"]) user.write(name, module("first"));
  user.write(".gitignore", "node_modules\n");
  user.write("tools/package.json", "{}");
  install("vite", project.work);
  await sh(
    "git init -q; git config user.name User; git config user.email user@example.test; git add .; git commit -qm first",
  );

  const flags = ["--agent", "claude", "--route", `anthropic=${model.url}`, "--root", root, "-p", "0:5173"];
  const run = project.run([...flags, "--prompt", "Work."], { all: true, env: { ANTHROPIC_API_KEY: KEY } });
  const port = await chosenPort(run);
  async function agentsTurn(turn) {
    await until(() => existsSync(home.path("")), "the agent's home");
    home.write(`go-${turn}`);
    expect(await until(() => home.read(`done-${turn}`), `the agent's turn ${turn}`)).toBe("0\n");
  }
  await agentsTurn(0);
  const pages = [await openPage(cleanup, port), await openPage(cleanup, await serveOnHost(cleanup, project.work))];
  const bothReload = (name, text) => Promise.all(pages.map((reloads) => reloads(name, text)));
  const seenInside = (subject) => until(async () => (await inside("git log -1 --format=%s")) === subject, subject);
  const [{ Id }] = await project.containers();
  const inside = (script) => docker(["exec", "--workdir", "/work", Id, "sh", "-c", script]);

  user.write("mine.js", module("by-the-user"));
  await bothReload("mine.js", "by-the-user");
  await agentsTurn(1);
  await bothReload("theirs.js", "by-the-agent");

  await sh(`cd tools; npm install --offline --cache ${outside}/cache --no-audit --no-fund ${outside}/greeting.tgz; cd ..
    git add mine.js tools; git commit -qm 'user on main'`);
  await seenInside("user on main");
  await until(() => inside("cat tools/node_modules/greeting/index.js || true"), "the package inside");
  await agentsTurn(2);
  await expect.poll(() => sh("git log -1 --format=%s; cat greeted.txt; git status -s")).toBe("agent on main\nfrom npm");

  await sh("git switch -qc side; sed -i s/by-the-user/on-the-side/ mine.js; git commit -qam 'user on a branch'");
  await bothReload("mine.js", "on-the-side");
  await seenInside("user on a branch");
  await agentsTurn(3);
  await expect.poll(() => sh("git log -1 --format=%s; cat branch.txt; git status -s")).toBe("agent on a branch\nside");

  await sh("git switch -q main");
  await bothReload("mine.js", "by-the-user");
  await seenInside("agent on main");
  await agentsTurn(4);
  const { exitCode, all } = await run;
  expect(exitCode, all).toBe(0);
  expect([home.read("status"), home.read("log")]).toEqual(["", "agent on main\nuser on main\nfirst\n"]);
  expect(await sh("git fsck --no-dangling; git status -s; git log --format=%s main..side")).toBe(
    "agent on a branch\nuser on a branch",
  );
  expect((await postern(["diff", "--stat"], { cwd: project.work, env: project.env })).stdout).toContain("theirs.js");
});
