import { createHash } from "node:crypto";
import { accessSync, constants, existsSync, readFileSync, statSync } from "node:fs";
import { homedir, tmpdir } from "node:os";
import { join } from "node:path";
import { debugFailure, messageOf, PosternError, quote } from "@postern/protocol";
import type Docker from "dockerode";

export interface Endpoint {
  url: string;
  options: Docker.DockerOptions;
  /** Nothing names it, so the Docker CLI would not find it. */
  discovered?: boolean;
}

const USUAL_SOCKET = "/var/run/docker.sock";

export const dockerConfigFolder = (env: NodeJS.ProcessEnv): string => env.DOCKER_CONFIG || join(homedir(), ".docker");

export function readDockerFile<T>(path: string): T | undefined {
  if (!existsSync(path)) return undefined;
  try {
    return JSON.parse(readFileSync(path, "utf8").trim() || "{}");
  } catch (error) {
    throw new PosternError("invalid_config", `Docker's ${quote(path)} cannot be read (${messageOf(error)}): mend it`);
  }
}

/** Node itself has not read NODE_EXTRA_CA_CERTS when the CLI set it aside. */
function usualAuthorities(extra: string | undefined): { ca?: string[] } {
  if (!extra || !existsSync(extra)) return {};
  return { ca: [...process.getBuiltinModule("node:tls").rootCertificates, readFileSync(extra, "utf8")] };
}

function endpointAt(url: string, certificates: string | undefined, extraCa?: string): Endpoint {
  // Empty values keep dockerode from filling the gaps out of DOCKER_HOST on its own.
  if (url.startsWith("unix://")) return { url, options: { socketPath: url.slice(7), host: "", protocol: "http" } };
  if (!/^(tcp|https?):\/\//.test(url) || !URL.canParse(url)) {
    const wayOut = "use unix:// or tcp://, and run the watcher on the engine's machine, whose folders it mounts";
    throw new PosternError("invalid_config", `the engine address ${quote(url)} is not supported: ${wayOut}`);
  }
  const { hostname, port } = new URL(url);
  const pems = ["ca", "cert", "key"].flatMap((name) => {
    const path = certificates && join(certificates, `${name}.pem`);
    return path && existsSync(path) ? [[name, readFileSync(path)]] : [];
  });
  const secure = certificates !== undefined;
  const address = {
    host: hostname,
    port: port || (secure ? 2376 : 2375),
    protocol: secure ? "https" : "http",
  } as const;
  return { url, options: { ...address, ...(secure && usualAuthorities(extraCa)), ...Object.fromEntries(pems) } };
}

/** Where rootless engines, and those in a virtual machine, have their sockets. */
function userSockets(env: NodeJS.ProcessEnv): string[] {
  const running = env.XDG_RUNTIME_DIR || `/run/user/${process.getuid?.()}`;
  const inHome = [
    ".docker/run/docker.sock",
    ".docker/desktop/docker.sock",
    ".orbstack/run/docker.sock",
    ".colima/default/docker.sock",
    ".config/colima/default/docker.sock",
    ".local/share/containers/podman/machine/podman.sock",
  ];
  return [
    join(running, "docker.sock"),
    join(running, "podman/podman.sock"),
    ...inHome.map((path) => join(env.HOME || homedir(), path)),
    join(env.TMPDIR || tmpdir(), "podman/podman-machine-default-api.sock"),
  ];
}

export function mayWrite(path: string): boolean {
  try {
    accessSync(path, constants.W_OK);
    return true;
  } catch (error) {
    return debugFailure(`trying ${path}`)(error) ?? false;
  }
}

/** Another user could have put a socket in a temporary folder, and would then be handed the keys. */
const isOwn = (socket: string): boolean => mayWrite(socket) && statSync(socket).uid === process.getuid?.();

function unnamedEndpoint(env: NodeJS.ProcessEnv, usual: string): Endpoint {
  const own = mayWrite(usual) ? undefined : userSockets(env).find(isOwn);
  return own
    ? { ...endpointAt(`unix://${own}`, undefined), discovered: true }
    : endpointAt(`unix://${usual}`, undefined);
}

/** What to do about an engine that could not be dialled. */
export function adviceFor(code: string | undefined, env: NodeJS.ProcessEnv): string {
  const hasPodman = (env.PATH ?? "").split(":").some((folder) => existsSync(join(folder, "podman")));
  const start = process.platform === "linux" ? "systemctl --user enable --now podman.socket" : "podman machine start";
  const podman = hasPodman && !env.DOCKER_HOST ? `for Podman, run \`${start}\`; or else ` : "";
  const withoutEngine =
    process.platform === "linux" ? "use --runner native, which needs no engine" : "use --runner local (no isolation)";
  return code === "EACCES"
    ? `${podman}start a rootless engine, join the group that owns the socket, which amounts to root, or ${withoutEngine}`
    : `${podman}start Docker, set DOCKER_HOST, or ${withoutEngine}`;
}

/**
 * The engine that the Docker CLI would use: `DOCKER_HOST`, then the current context, then the usual socket. If that
 * socket is missing or closed to this user, an engine of the user's own.
 */
export function findEndpoint(env: NodeJS.ProcessEnv, usual = USUAL_SOCKET): Endpoint {
  const folder = dockerConfigFolder(env);
  if (env.DOCKER_HOST) {
    return endpointAt(
      env.DOCKER_HOST,
      env.DOCKER_TLS_VERIFY ? env.DOCKER_CERT_PATH || folder : undefined,
      env.NODE_EXTRA_CA_CERTS,
    );
  }
  const context =
    env.DOCKER_CONTEXT || readDockerFile<{ currentContext?: string }>(join(folder, "config.json"))?.currentContext;
  if (!context || context === "default") return unnamedEndpoint(env, usual);
  const id = createHash("sha256").update(context).digest("hex");
  type Meta = { Endpoints?: { docker?: { Host?: string } } };
  const url = readDockerFile<Meta>(join(folder, "contexts/meta", id, "meta.json"))?.Endpoints?.docker?.Host;
  if (!url) {
    const message = `the Docker context ${quote(context)} does not exist: pick one from \`docker context ls\``;
    throw new PosternError("invalid_config", message);
  }
  const certificates = join(folder, "contexts/tls", id, "docker");
  return endpointAt(url, existsSync(certificates) ? certificates : undefined, env.NODE_EXTRA_CA_CERTS);
}
