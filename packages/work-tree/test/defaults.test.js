import { placeholderFor } from "@postern/system";
import { describe, expect, test } from "vitest";
import { newFolders } from "./two-folders.js";
import { FIRST, newProject } from "./with-git.js";

const TOKEN = "ghp_q7Zk2Lw9Xc4Vb8Nm1Rt5Yh3Jd6Fg0PsUeAiO";
const DOTENV = "PORT=3000\nDB_PASSWORD=hunter2\n";
const SUBJECTS = "git log --format=%s";

describe("a secret stays out", () => {
  test("of the settings in a dependency folder", async () => {
    const { run } = newFolders({
      ".venv/bin/activate": `export GITHUB_TOKEN=${TOKEN}\n`,
      ".venv/bin/activate.fish": "set -x A 1\n",
      ".venv/pip.conf": "index-url = https://me:hunter2@packages.corp.net/simple\n",
      ".terraform/terraform.tfstate": '{"backend":{"config":{"password":"hunter2"}}}',
    });
    expect(await run("find . -type f")).toBe("./.venv/bin/activate.fish\n");
  });

  test("of a dotenv file that a file manager has duplicated", async () => {
    const { run } = newFolders({ ".env copy": DOTENV });
    expect(await run("cat '.env copy'")).toBe(`PORT=3000\nDB_PASSWORD=${placeholderFor("DB_PASSWORD")}\n`);
  });

  test("of a hook, which still runs", async () => {
    const hook = ".git/hooks/commit-msg";
    const { sees, user } = newProject(`${FIRST}; printf '#!/bin/sh\necho ${TOKEN} >>$1\n' >${hook}; chmod +x ${hook}`);
    expect(await sees(`git commit -q --allow-empty -m A; grep -rl ${TOKEN} $GIT_DIR || true`)).toBe("");
    expect(user("git log -1 --format=%B")).toBe(`A\n${placeholderFor("hook")}`);
    expect(user(`cat ${hook}`)).toContain(TOKEN);
  });
});

describe("a change is held", () => {
  test("to the hooks and scripts that a nested repository's config names", async () => {
    const nested = "git init -q lib; cd lib; mkdir checks; touch sort.sh; git config core.hooksPath checks";
    const { run, user } = newProject(`${nested}; git config diff.sorted.textconv ./sort.sh`);
    await run("cd lib; echo run | tee checks/pre-commit sort.sh >notes");
    expect(user("grep -rl run lib --exclude-dir=.git")).toBe("lib/notes");
  });

  test("among an environment's packages, whatever its name, when an agent makes it", async () => {
    const { run, user } = newFolders({ "env/lib/python3.12/site-packages/a.py": "" });
    await run("echo run >env/lib/python3.12/site-packages/a.pth", { holdsDependencies: true });
    expect(user("ls env/lib/*/site-packages")).toBe("a.py\n");
  });
});

describe("nothing is held", () => {
  test("when all is committed beside a .env that is not ignored", async () => {
    const { run, user } = newProject(`${FIRST}; printf '${DOTENV}' >.env`);
    await run("echo two >a; git add -A; git commit -qm Second; git clean -fdq; test -f .env");
    expect(user(`${SUBJECTS}; git status -s`)).toBe("Second\nFirst\n?? .env");
  });

  test("when an agent's compiler keeps its notes among the dependencies", async () => {
    const { run, said, user } = newFolders({ "node_modules/a/index.js": "" });
    await run("mkdir node_modules/.tmp; echo 1 >node_modules/.tmp/app.tsbuildinfo", { holdsDependencies: true });
    await run("mkdir node_modules/b");
    expect([said(), user("ls node_modules")]).toEqual([[], "a\nb\n"]);
  });

  test("when a sandbox commits a file of its own that looks like a secret or a draft of one", async () => {
    const { run, user } = newProject(`${FIRST}; printf '${DOTENV}' >.env; echo .env >.git/info/exclude`);
    await run(`echo ${TOKEN} >made.txt; echo 1 >tmp_rows.csv; git add -A; git commit -qm Second`, { show: ["OTHER"] });
    expect(user(`${SUBJECTS}; git status -s`)).toBe("Second\nFirst");
  });

  test("for a folder named Head beside one named hooks", async () => {
    const { run, user } = newFolders({ "src/hooks/a.js": "" });
    await run("mkdir src/Head src/HEAD; touch src/Head/b.js src/hooks/c.js");
    expect(user("find src -type f | sort")).toBe("src/Head/b.js\nsrc/hooks/a.js\nsrc/hooks/c.js\n");
  });
});
