import { existsSync, mkdirSync, readdirSync, readFileSync, writeFileSync } from "node:fs";
import { dirname, join } from "node:path";
import { execa } from "execa";
import { docker } from "../rig/engines.js";
import { postern } from "../rig/programs.js";
import { scratch, until } from "../rig/scratch.js";

export const KEY = "sk-dummy-5f1c0a7e93b24d68";

const TOKENS = ["ANTHROPIC_AUTH_TOKEN", "CLAUDE_CODE_OAUTH_TOKEN"];
const KEYS = ["ANTHROPIC_API_KEY", "OPENAI_API_KEY", "GEMINI_API_KEY", ...TOKENS].flatMap((name) => [
  name,
  `${name}_FILE`,
]);
const PROXIES = ["http_proxy", "https_proxy", "no_proxy"].flatMap((name) => [name, name.toUpperCase()]);
/** Keeps the developer's own keys and proxies out of a test. */
export const NO_KEYS_OR_PROXIES = Object.fromEntries([...KEYS, ...PROXIES].map((name) => [name, ""]));

/** The files beneath these folders that hold `text`. */
export const filesHolding = async (text, ...folders) =>
  (await execa("grep", ["-rlF", "--devices=skip", "--", text, ...folders], { reject: false, lines: true })).stdout;

/** The descriptions of the engine's containers of Postern's, stopped ones included, that mount something in `folder`. */
export async function containersUnder(folder, env = {}) {
  const ids = (await docker(["ps", "--all", "--quiet", "--filter", "label=postern.owner"], env))
    .split("\n")
    .filter(Boolean);
  // Another test's container may go in between.
  const found = ids.length > 0 ? JSON.parse(await docker(["inspect", ...ids], env, { reject: false })) : [];
  return found.filter(({ Mounts }) => Mounts.some(({ Source }) => Source.includes(folder)));
}

/** A folder in which a user types `postern run`, with a state folder of its own. */
export class Project {
  #cleanup;

  constructor(cleanup) {
    this.#cleanup = cleanup;
    this.dir = scratch(cleanup);
    this.work = join(this.dir, "work");
    this.state = join(this.dir, "state");
    mkdirSync(this.work);
    this.env = { ...NO_KEYS_OR_PROXIES, XDG_STATE_HOME: this.state };
  }

  /** Starts `postern run`. The promise has `printed(text)`, which waits for that on stdout. */
  run(args, { env, ...options } = {}) {
    const child = postern(["run", ...args], { cwd: this.work, env: { ...this.env, ...env }, ...options });
    let seen = "";
    child.stdout?.on("data", (chunk) => {
      seen += chunk;
    });
    this.#cleanup.add(() => child.kill("SIGKILL") && child);
    return Object.assign(child, { printed: (text) => until(() => seen.includes(text), `${text} on stdout`) });
  }

  sh(script, flags = [], options = {}) {
    return this.run([...flags, "--", "sh", "-c", script], options);
  }

  /** Writes a file by its path from the work tree, and gives its whole path. */
  write(name, text) {
    const path = join(this.work, name);
    mkdirSync(dirname(path), { recursive: true });
    writeFileSync(path, text, { mode: 0o755 });
    return path;
  }

  read(name) {
    return readFileSync(join(this.work, name), "utf8");
  }

  containers() {
    return containersUnder(this.dir, this.env);
  }

  /** The temporary folders and claims files of runs. */
  leftovers() {
    // Not a walk of everything, which would meet folders that a run is removing.
    const within = (folder) => {
      const path = join(this.state, folder);
      return existsSync(path) ? readdirSync(path).map((name) => join(folder, name)) : [];
    };
    return ["postern/runs", ...within("postern").map((folder) => `${folder}/state/claims`)].flatMap(within);
  }
}
