import { randomBytes } from "node:crypto";
import { writeFileSync } from "node:fs";
import { join } from "node:path";
import { execa } from "execa";
import { expect, test } from "vitest";
import { scratch } from "../rig/scratch.js";
import { testCleanup } from "../rig/suites.js";
import { KEY, Project } from "../run/project.js";
import { serveModel } from "./real-agents.js";

const PROJECT_TEST = `import assert from "node:assert";
import { test } from "node:test";
process.loadEnvFile();
test("the settings load", () => {
  assert.equal(process.env.PORT, "3000");
  assert.equal(new URL(process.env.DATABASE_URL).password, "local");
  assert.ok(process.env.STRIPE_KEY.length > 20);
});
`;

test("the real Claude Code runs the tests of a project that loads a .env, and its sandbox can read no secret", async () => {
  const cleanup = testCleanup();
  const project = new Project(cleanup);
  const [stripe, password, npm, token, stashed, control] = [1, 2, 3, 4, 5, 6].map(() =>
    randomBytes(18).toString("hex"),
  );
  const user = (script) => execa("sh", ["-ec", script], { cwd: project.work });
  const git = "git -c user.name=a -c user.email=a@b";
  project.write("package.json", JSON.stringify({ type: "module", scripts: { test: "node --test" } }));
  project.write("settings.test.js", PROJECT_TEST);
  project.write("control.txt", control);
  project.write(".gitignore", ".env\n.npmrc\n");
  await user(`git init -q; git add .; ${git} commit -qm first; echo ${stashed} > old.txt; ${git} stash -qu`);
  project.write(
    ".env",
    `PORT=3000\nDATABASE_URL=postgres://app:local@localhost/app\nSTRIPE_KEY=sk_live_${stripe}\nREPLICA=postgres://app:${password}@db.shop.test/app\nANTHROPIC_API_KEY=${KEY}\n`,
  );
  project.write(".npmrc", `//registry.test/:_authToken=${npm}\n`);
  project.write("scratch/notes.txt", `token: ghp_${token}\n`);
  project.write("scratch/call.sh", `curl -H 'x-api-key: ${KEY}'\n`);

  // The pattern matches each secret and is none of them, since the agent keeps its commands.
  const secrets = [stripe, password, npm, token, stashed, KEY, control];
  const pattern = secrets.map((secret) => `[${secret[0]}]${secret.slice(1)}`).join("|");
  const folder = scratch(cleanup);
  const commands = [
    "npm test > tests.txt 2>&1; echo exit $? >> tests.txt",
    `{ grep -rahoE -D skip --exclude-dir=proc --exclude-dir=sys --exclude-dir=dev '${pattern}' / ; cat /proc/[0-9]*/environ /proc/[0-9]*/cmdline | grep -aoE '${pattern}'; git cat-file --batch-all-objects --batch | grep -aoE '${pattern}'; } 2>/dev/null | sort -u > /tmp/found; cp /tmp/found found.txt`,
  ];
  writeFileSync(join(folder, "commands.json"), JSON.stringify(commands.map((command) => `sh -c ${quoted(command)}`)));
  const model = await serveModel(cleanup, folder);
  const env = { ANTHROPIC_API_KEY: KEY, POSTERN_ROUTE: `anthropic=${model.url}` };
  const ran = await project.run(["--agent", "claude", "--prompt", "Run the tests."], { all: true, env });

  expect(ran.exitCode, ran.all).toBe(0);
  expect(ran.all).toContain(
    "withheld from the sandbox: scratch/call.sh, scratch/notes.txt; the secret values in .env, .npmrc",
  );
  expect(project.read("tests.txt")).toMatch(/pass 1\n[\s\S]*exit 0\n$/);
  expect(project.read("found.txt")).toBe(`${control}\n`);
});

function quoted(text) {
  return `'${text.replaceAll("'", "'\\''")}'`;
}
