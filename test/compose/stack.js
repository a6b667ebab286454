import { join } from "node:path";
import { execa, execaSync } from "execa";
import { docker, NODE_IMAGE, noDocker, unless } from "../rig/engines.js";
import { cleanEnv, REPOSITORY } from "../rig/programs.js";
import { containersUnder, NO_KEYS_OR_PROXIES } from "../run/project.js";

const works = ([file, ...args]) => !execaSync(file, [...args, "version"], { reject: false }).failed;
export const PROGRAM = [["docker", "compose"], ["docker-compose"]].find(works);

export const noCompose = () => noDocker() ?? unless(PROGRAM, "Docker Compose is not installed");

export const engineSocket = async () =>
  (await docker(["context", "inspect", "--format", "{{.Endpoints.docker.Host}}"])).replace("unix://", "");

/** The repository's compose.yaml as a project of its own, built offline from dist/. */
export async function newStack(cleanup) {
  const name = `postern-test-${crypto.randomUUID().slice(0, 8)}`;
  const base = { POSTERN_BASE: NODE_IMAGE, POSTERN_PREBUILT: "1", POSTERN_ENGINE_SOCKET: await engineSocket() };
  // A project folder without the developer's .env would also move the build's context, so each variable is emptied.
  const unset = [
    "COMMAND",
    "AGENT",
    "PROMPT",
    "ALLOW",
    "ROUTE",
    "SECRET",
    "IMAGE",
    "HIDE",
    "WORKSPACE",
    "LOG_FORMAT",
  ].map((part) => [`POSTERN_${part}`, ""]);
  const env = { ...NO_KEYS_OR_PROXIES, ...Object.fromEntries(unset), ...base };
  const argv = [...PROGRAM, "--project-name", name, "--file", join(REPOSITORY, "compose.yaml")];
  const compose = (args, variables = {}) =>
    execa(argv[0], [...argv.slice(1), ...args], {
      env: cleanEnv({ ...env, ...variables }),
      extendEnv: false,
      all: true,
      reject: false,
      stdin: "ignore",
    });
  cleanup.add(() => compose(["down", "--volumes", "--rmi", "local"]));
  const built = await compose(["build"]);
  if (built.failed) throw new Error(`the stack did not build:\n${built.all}`);
  return {
    name,
    argv,
    env,
    compose,
    session: (variables) => compose(["up", "--no-color", "--abort-on-container-exit"], variables),
    sandboxes: () => containersUnder(name),
    /** The description of a service's container. */
    async inspect(service) {
      const labels = [`com.docker.compose.project=${name}`, `com.docker.compose.service=${service}`];
      const id = await docker(["ps", "--all", "--quiet", ...labels.flatMap((label) => ["--filter", `label=${label}`])]);
      return JSON.parse(await docker(["inspect", id]))[0];
    },
  };
}
