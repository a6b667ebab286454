import { DEFAULT_MAILBOX, EGRESS_SOCKET } from "@postern/protocol";
import { dump } from "js-yaml";
import type { Forward, Publication } from "../ports/mappings.ts";

/** How a written file starts. A file that starts otherwise is someone else's. */
export const FIRST_LINE = "# Written by `postern compose`, which writes it again each time.";

/** All that a stack's file says. Paths are the host's. */
export interface StackPlan {
  service: boolean;
  workspace: string;
  /** What the watcher must see, each at its own path: the work tree, its repository and the config's mounts. */
  folders: { path: string; readOnly: boolean }[];
  /** In the user's state folder, so that their own commands find these and no volume holds work. */
  kept: Record<"stack" | "records" | "journal", string>;
  publish: Publication[];
  forward: Forward[];
  keyFiles: string[];
  dotenvFiles: string[];
  caFiles: string[];
  engineSocket: string;
  engineIsVirtual: boolean;
  watcherConfig: object;
  proxyConfig: { proxy: object; profiles?: object };
  /** Taken from the shell that runs Compose, so that no key is written down. */
  keyVariables: string[];
  /** Where the proxy finds the user's settings for their registries. */
  proxyVariables: Record<string, string>;
  author: { name: string | undefined; email: string | undefined };
  agent: string | undefined;
  prompt: string | undefined;
  command: string[];
  /** The image of the user's own container. */
  app: string | undefined;
}

const PROXY_DIR = "/run/egress";
const PORTS_DIR = "/run/ports";
const MAILBOX = `mailbox:${DEFAULT_MAILBOX}`;
const PROXY_VARIABLES = ["HTTP_PROXY", "HTTPS_PROXY", "NO_PROXY", "POSTERN_LOG_FORMAT"];
const HEALTHY_WATCHER = { watcher: { condition: "service_healthy" } };

const CONFINED = {
  image: "postern",
  pull_policy: "never",
  init: true,
  read_only: true,
  tmpfs: ["/tmp"],
  cap_drop: ["ALL"],
  security_opt: ["no-new-privileges:true"],
};

/** SELinux would keep a labelled container from the engine's socket, and from the user's own files. */
const UNLABELLED = { security_opt: [...CONFINED.security_opt, "label=disable"] };

const bind = (source: string, readOnly: boolean, target = source) => ({
  type: "bind",
  source,
  target,
  read_only: readOnly || undefined,
  // Only so does today's Compose mount a path that has a colon. Compose 1 does not know the option.
  bind: source.includes(":") ? { create_host_path: false } : undefined,
});

const socketOf = (way: "publish" | "forward", port: number): string => `${PORTS_DIR}/${way}-${port}.sock`;
const hasPorts = ({ publish, forward }: Pick<StackPlan, "publish" | "forward">) => publish.length + forward.length > 0;

/** The watcher has no network, so each port reaches it as a socket. */
const portSockets = (plan: Pick<StackPlan, "publish" | "forward">) => {
  const byPort = (way: "publish" | "forward") =>
    Object.fromEntries(plan[way].map(({ port }) => [port, socketOf(way, port)]));
  return hasPorts(plan) ? { publish: byPort("publish"), forward: byPort("forward") } : undefined;
};

/** Only the machine's own network has its loopback. An engine in a virtual machine has a name for that. */
function forwarder({ forward, service, engineIsVirtual }: StackPlan) {
  const reached = (host: string) =>
    engineIsVirtual && /^(localhost|127\.0\.0\.1|::1)$/.test(host) ? "host.docker.internal" : host;
  const pairs = forward.map(({ port, host, hostPort }) => [
    { path: socketOf("forward", port) },
    { host: reached(host), port: hostPort },
  ]);
  return {
    ...CONFINED,
    entrypoint: ["node", "/opt/postern/stack/ports.cjs"],
    environment: { STACK_PORTS: JSON.stringify(pairs) },
    volumes: [`ports:${PORTS_DIR}`],
    ...(!engineIsVirtual && { network_mode: "host" }),
    ...(service && { restart: "unless-stopped" }),
  };
}

const watcher = ({ service, author, ...plan }: StackPlan) => ({
  ...CONFINED,
  ...UNLABELLED,
  entrypoint: ["sh", "/opt/postern/stack/watcher.sh"],
  command: service ? ["--keep", "--drain", "60"] : ["--fresh", "--quiet", "--warm", "0"],
  user: "0:0",
  cap_add: ["CHOWN", "DAC_OVERRIDE", "FOWNER", "KILL", "SETGID", "SETUID"],
  network_mode: "none",
  environment: {
    POSTERN_MAILBOX: DEFAULT_MAILBOX,
    POSTERN_EGRESS: PROXY_DIR,
    POSTERN_WORKSPACE: plan.workspace,
    POSTERN_STATE: "/var/lib/postern/state",
    STACK_KEPT: plan.kept.stack,
    STACK_CONFIG: JSON.stringify({ ...plan.watcherConfig, portSockets: portSockets(plan) }),
    STACK_OPEN_MAILBOX: service ? "1" : undefined,
    GIT_AUTHOR_NAME: author.name,
    GIT_AUTHOR_EMAIL: author.email,
  },
  volumes: [
    bind(plan.engineSocket, false, "/var/run/docker.sock"),
    ...plan.folders.map(({ path, readOnly }) => bind(path, readOnly)),
    MAILBOX,
    `proxy:${PROXY_DIR}:ro`,
    ...(hasPorts(plan) ? [`ports:${PORTS_DIR}`] : []),
    "records:/var/lib/postern",
    // A record names its copy by this path.
    bind(plan.kept.stack, false),
    bind(plan.kept.records, false, "/var/lib/postern/user/postern/snapshots"),
    bind(plan.kept.journal, false, "/var/lib/postern/journal"),
  ],
  ...(plan.forward.length > 0 && { depends_on: ["forward"] }),
  // The first start may pull the sandbox's image.
  healthcheck: { test: ["CMD", "postern", "ping"], interval: "5s", timeout: "10s", start_period: "10m" },
  // The last changes come home after the signal.
  stop_grace_period: "75s",
  ...(service && { restart: "unless-stopped" }),
});

function egress({ service, agent, prompt, command, publish, ...plan }: StackPlan) {
  const pairs = [...new Set(publish.map(({ port }) => port))].map((port) => [
    { port },
    { path: socketOf("publish", port) },
  ]);
  const environment = {
    STACK_CONFIG: JSON.stringify(plan.proxyConfig),
    POSTERN_CONTROL: "/tmp/control.sock",
    XDG_STATE_HOME: "/var/lib/postern",
    STACK_PORTS: pairs.length > 0 ? JSON.stringify(pairs) : undefined,
    POSTERN_AGENT: agent,
    POSTERN_PROMPT: prompt,
    ...Object.fromEntries([...plan.keyVariables, ...PROXY_VARIABLES].map((name) => [name, null])),
    ...plan.proxyVariables,
  };
  const files = [...plan.keyFiles, ...plan.dotenvFiles, ...plan.caFiles].map((path) => bind(path, true));
  const volumes = [`proxy:${PROXY_DIR}`, "usage:/var/lib/postern", ...files];
  if (pairs.length > 0) volumes.push(`ports:${PORTS_DIR}:ro`);
  const ports =
    pairs.length > 0 ? publish.map(({ hostPort, port }) => `127.0.0.1:${hostPort || ""}:${port}`) : undefined;
  const entrypoint = ["sh", `/opt/postern/stack/${service ? "proxy" : "egress"}.sh`];
  const shared = { ...CONFINED, ...(files.length > 0 && UNLABELLED), entrypoint, environment };
  if (!service) return { ...shared, command, ports, volumes: [MAILBOX, ...volumes], depends_on: ["watcher"] };
  const dial = `net.connect("${PROXY_DIR}/${EGRESS_SOCKET}", () => process.exit())`;
  const healthcheck = { test: ["CMD", "node", "-e", dial], interval: "5s", timeout: "10s" };
  // To know a profile's sandboxes, the proxy reads the hash of their pass in host.json.
  if (plan.proxyConfig.profiles) volumes.push(`${MAILBOX}:ro`);
  return { ...shared, volumes, healthcheck, restart: "unless-stopped" };
}

const app = (image: string, command: string[]) => ({
  image,
  command: command.length > 0 ? command : undefined,
  volumes: [MAILBOX],
  depends_on: { ...HEALTHY_WATCHER, egress: HEALTHY_WATCHER.watcher },
  restart: "unless-stopped",
});

/** Compose would take a lone `$` for the start of a variable. */
const toYaml = (document: object): string =>
  dump(document, { noRefs: true, skipInvalid: true, lineWidth: -1 }).replaceAll("$", "$$$$");

function placeForApp(): string {
  const example = toYaml({ services: { app: app("my-application", []) } }).replace(/^(?=.)/gm, "#   ");
  return `\n# Your own container gets the mailbox and nothing else. Put it in compose.override.yaml:\n#\n${example}`;
}

export function stackFile(plan: StackPlan): string {
  const services = {
    watcher: watcher(plan),
    egress: egress(plan),
    forward: plan.forward.length > 0 ? forwarder(plan) : undefined,
    app: plan.app && app(plan.app, plan.command),
  };
  return [
    `${FIRST_LINE}\n# Put your own changes in compose.override.yaml, beside it.\n`,
    toYaml({
      services,
      volumes: { mailbox: {}, proxy: {}, records: {}, usage: {}, ports: hasPorts(plan) ? {} : undefined },
    }),
    plan.service && !plan.app ? placeForApp() : "",
  ].join("");
}
