import { existsSync } from "node:fs";
import { join } from "node:path";
import { execa } from "execa";
import { unless } from "../rig/engines.js";
import { REPOSITORY } from "../rig/programs.js";
import { testCleanup } from "../rig/suites.js";
import { Project } from "../run/project.js";

/** Where install-tools.sh puts it. */
export const CURRENT_GIT = join(REPOSITORY, "node_modules/.cache/current-git");
export const WITH_CURRENT_GIT = { PATH: `${CURRENT_GIT}/bin:${process.env.PATH}` };
export const noCurrentGit = () =>
  unless(existsSync(join(CURRENT_GIT, "bin/git-lfs")), "a current git is not installed: run test/rig/install-tools.sh");

const SETTINGS = [
  "user.name=Tester",
  "user.email=tester@example.com",
  "protocol.file.allow=always",
  "init.defaultBranch=main",
];
const USER = { GIT_CONFIG_GLOBAL: "/dev/null", GIT_CONFIG_PARAMETERS: SETTINGS.map((one) => `'${one}'`).join(" ") };

export const FIRST_COMMIT = "git init -q; echo one >file; git add file; git commit -qm first";
export const COMMIT = "echo two >>file && git commit -qam inside";
/** Prints the last commit's subject, and nothing more when the work tree is clean. */
export const STATE = "git log -1 --format=%s; git status -s";

/** Runs a script as the user would, on the host. */
export const shell = (cwd, env = {}, options = {}) => {
  const given = { cwd, env: { ...USER, ...env }, stdin: "ignore", ...options };
  return async (script) => (await execa("sh", ["-ec", script], given)).stdout;
};

/** A folder for `postern run`, prepared by a script. `inside` runs one in a sandbox, and `user` one on the host. */
export async function repository(setUp = FIRST_COMMIT, env = {}) {
  const project = new Project(testCleanup());
  Object.assign(project.env, env, { GIT_CONFIG_GLOBAL: "/dev/null" });
  const user = shell(project.work, env);
  await user(setUp);
  const inside = async (script, flags = [], folder = ".") => {
    const { exitCode, stdout, stderr } = await project.sh(script, flags, { cwd: join(project.work, folder) });
    return { exitCode, stdout: stdout.trimEnd(), stderr };
  };
  return { project, user, inside };
}

/** What the first start in a subfolder says. */
export const inSubfolder = (top, folder) =>
  `postern: the sandbox has only the folder "${folder}" of its repository: for all of it, pass --workspace ${top} --workdir ${folder}\n`;

export const quietly = (stdout = "") => ({ exitCode: 0, stdout, stderr: "" });
