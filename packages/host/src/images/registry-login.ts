import { homedir } from "node:os";
import { join } from "node:path";
import { clip, printable } from "@postern/protocol";
import { runProgram, VARIABLES } from "@postern/system";
import { dockerConfigFolder, readDockerFile } from "../engine/endpoint.ts";

const HUB = "docker.io";
/** The key under which `docker login` keeps Docker Hub's login. */
const HUB_SERVER = "https://index.docker.io/v1/";
const HELPER_WITHIN_MS = 60_000;
/** What a credential helper needs to reach a keychain, or the registry of Amazon, Google or Microsoft. */
export const HELPER_VARIABLES = [
  VARIABLES.docker,
  VARIABLES.network,
  VARIABLES.keychain,
  /^(AWS|CLOUDSDK|AZURE)_|^GOOGLE_APPLICATION_CREDENTIALS$/,
];

interface LoginFile {
  auths?: Record<string, { auth?: string; identitytoken?: string }> | null;
  credHelpers?: Record<string, string>;
  credsStore?: string;
}

export interface Login {
  /** As the engine takes it. Absent when the user has none. */
  credential?: { serveraddress: string; username?: string; password?: string; identitytoken?: string };
  /** Where it came from, or why there is none. */
  account: string;
}

const hostOf = (server: string): string =>
  server.replace(/^https?:\/\/|\/.*/g, "").replace(/^(index|registry-1)\.docker\.io$/, HUB);

export function registryOf(image: string): string {
  const [first = "", ...rest] = image.split("/");
  return rest.length > 0 && /[.:]|^localhost$/.test(first) ? hostOf(first) : HUB;
}

/** Docker's, then Podman's. */
const loginFiles = (env: NodeJS.ProcessEnv): string[] => [
  ...(env.REGISTRY_AUTH_FILE ? [env.REGISTRY_AUTH_FILE] : []),
  join(dockerConfigFolder(env), "config.json"),
  ...[env.XDG_RUNTIME_DIR, env.XDG_CONFIG_HOME || join(homedir(), ".config")].flatMap((folder) =>
    folder ? join(folder, "containers/auth.json") : [],
  ),
];

/** A broken helper is no error yet, since a public image needs no login. */
async function askHelper(helper: string, serveraddress: string, signal: AbortSignal): Promise<Login | undefined> {
  const program = `docker-credential-${helper}`;
  const options = { input: serveraddress, inherit: HELPER_VARIABLES, timeout: HELPER_WITHIN_MS, signal };
  const { failure, stdout, stderr, code } = await runProgram(program, ["get"], options);
  const broken = (why: string) => ({ account: printable(`no login, since ${program} ${clip(why, 400)}`) });
  if (failure && stdout.includes("credentials not found")) return undefined;
  if (failure) return broken(code === "ENOENT" ? "is not on the PATH" : `failed: ${stderr || stdout || failure}`);
  try {
    const { Username: username, Secret: password } = JSON.parse(stdout);
    const secret = username === "<token>" ? { identitytoken: password } : { username, password };
    return password ? { credential: { serveraddress, ...secret }, account: `the login from ${program}` } : undefined;
  } catch {
    // The parser's message would quote the answer, which may hold the password.
    return broken("did not answer in JSON");
  }
}

/** The login that `docker pull` or `podman pull` would use for this registry. */
export async function findLogin(registry: string, env: NodeJS.ProcessEnv, signal: AbortSignal): Promise<Login> {
  const serveraddress = registry === HUB ? HUB_SERVER : registry;
  const entryIn = <T>(table: Record<string, T> | null | undefined) =>
    Object.entries(table ?? {}).find(([server]) => hostOf(server) === registry)?.[1];
  let none: Login = { account: "no login" };
  for (const file of loginFiles(env)) {
    const { auths, credHelpers, credsStore } = readDockerFile<LoginFile>(file) ?? {};
    const helper = entryIn(credHelpers) ?? credsStore;
    const helped = helper ? await askHelper(helper, serveraddress, signal) : undefined;
    if (helped?.credential) return helped;
    none = helped ?? none;
    const { auth = "", identitytoken } = entryIn(auths) ?? {};
    const [username, password] = Buffer.from(auth, "base64").toString().split(/:(.*)/s);
    if (password || identitytoken) {
      return { credential: { serveraddress, username, password, identitytoken }, account: `the login in ${file}` };
    }
  }
  return none;
}
