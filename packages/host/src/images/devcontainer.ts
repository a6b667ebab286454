import { cpSync, lstatSync, mkdirSync, writeFileSync } from "node:fs";
import { basename, dirname, join } from "node:path";
import { clip, debugFailure, PosternError, printable, quote } from "@postern/protocol";
import { runProgram } from "@postern/system";
import type { Engine } from "../engine/engine.ts";
import { withStaging } from "./build.ts";
import { findDevcontainer, ignoredLines, readDevcontainer } from "./devcontainer-file.ts";
import { findImage } from "./find-image.ts";
import { HELPER_VARIABLES } from "./registry-login.ts";

const LOCK_FILE = "devcontainer-lock.json";

/** The lock of a `.devcontainer.json` has a dot before its name too. */
const lockFileOf = (file: string): string =>
  join(dirname(file), (basename(file).startsWith(".") ? "." : "") + LOCK_FILE);

/** A link might lead to any file of the user's. */
function isPlain(path: string): boolean {
  const stats = lstatSync(path, { throwIfNoEntry: false });
  return Boolean(stats?.isFile() || stats?.isDirectory());
}

async function runBuilder(engine: Engine, name: string, folder: string, file: string): Promise<void> {
  const args = ["build", "--workspace-folder", folder, "--image-name", name];
  // The Docker CLI might choose another engine: it knows no socket that Postern found by itself. TLS is left to it.
  const env = engine.socketPath
    ? { DOCKER_HOST: engine.url, DOCKER_CONTEXT: undefined, DOCKER_TLS_VERIFY: undefined }
    : {};
  const { failure, code, stdout } = await runProgram("devcontainer", args, {
    cwd: folder,
    inherit: [...HELPER_VARIABLES, /^(DEVCONTAINERS_OCI_AUTH|GITHUB_TOKEN|GITHUB_HOST)$/],
    env,
    signal: engine.signal,
    killSignal: "SIGTERM",
    onStderrLine(line) {
      const text = line.replace(/^\[[\d:.TZ-]+\] /, "").trim();
      if (text && !text.startsWith("at ")) engine.notice(printable(clip(text, 160)));
    },
  });
  engine.signal.throwIfAborted();
  if (code === "ENOENT") {
    throw new PosternError(
      "unsupported",
      "--devcontainer needs the program devcontainer: npm install -g @devcontainers/cli",
    );
  }
  if (!failure) return;
  const said = printable(clip(/"message":"((\\.|[^"])*)"/.exec(stdout)?.[1] ?? failure, 400));
  throw new PosternError(
    "engine_unavailable",
    `devcontainer could not build ${quote(file)} (${said}): see its lines above`,
  );
}

/** What the image's features, and the image beneath, ask of a container. */
async function askedByImage(engine: Engine, name: string): Promise<string[]> {
  const image = await findImage(engine, name);
  try {
    return [JSON.parse(image?.config.Labels?.["devcontainer.metadata"] ?? "")].flat().flatMap(Object.keys);
  } catch (error) {
    return debugFailure("reading a dev container's metadata")(error) ?? [];
  }
}

/** The official builder gets a copy of the file that describes the image alone, in a folder of its own. */
export async function buildDevcontainer(engine: Engine, name: string, project: string, named: string | true) {
  const file = findDevcontainer(project, named);
  const { config, localFeatures, asked } = readDevcontainer(file, project);
  engine.notice(`building the image of ${quote(file)}`);
  await withStaging(async (folder) => {
    const copy = join(folder, ".devcontainer");
    mkdirSync(copy);
    for (const { name: part, path } of [...localFeatures, { name: LOCK_FILE, path: lockFileOf(file) }]) {
      if (isPlain(path)) cpSync(path, join(copy, part), { recursive: true, filter: isPlain });
    }
    writeFileSync(join(copy, "devcontainer.json"), JSON.stringify(config));
    await runBuilder(engine, name, folder, file);
  });
  for (const line of ignoredLines([...asked, ...(await askedByImage(engine, name))])) engine.notice(printable(line));
}
