import { BY_NAME, type Section } from "./setting.ts";

const OF_PROXY = { commands: ["run", "compose", "egress"], saved: "network" } as const;
const OF_RUN = { commands: ["run"], saved: "run" } as const;

/** What a sandbox may reach, and what may reach it. */
export const NETWORK = {
  allow: {
    kind: "list",
    help: "let it reach a host, such as example.com, *.example.com or @npm",
    flag: "--allow <host[:port]>",
    ...OF_PROXY,
    daily: true,
    variable: true,
    config: "proxy",
  },
  publish: {
    kind: "list",
    help: "open one of its ports on this machine's loopback",
    flag: "-p, --publish <[host_port:]port>",
    ...OF_RUN,
    daily: true,
    identity: /\d+(?=(\/tcp)?\s*$)/,
  },
  forward: {
    kind: "list",
    help: "make a service that you can reach a localhost port inside",
    flag: "--forward <[port:host:]host_port>",
    ...OF_RUN,
    identity: /\d+/,
  },
  route: {
    kind: "list",
    help: "open a key route; with a URL, to that upstream",
    flag: "--route <name[=url]>",
    ...OF_PROXY,
    variable: true,
    identity: BY_NAME,
  },
  provider: {
    kind: "text",
    help: "call this route of the config in place of the agent's own, or of OpenAI",
    flag: "--provider <route>",
    ...OF_RUN,
  },
  budget: {
    kind: "text",
    schema: (t) => t.tokens,
    help: "refuse calls to models after this many tokens, such as 2M",
    flag: "--budget <tokens>",
    ...OF_PROXY,
    config: "proxy",
  },
  gitAuth: {
    kind: "switch",
    help: "let git fetch from and push to this repository's remotes; the credential stays outside",
    flag: "--git-auth",
    ...OF_RUN,
  },
  gitForce: { kind: "switch", help: "the same, with forced pushes and deletions", flag: "--git-force", ...OF_RUN },
  gitPush: {
    kind: "list",
    help: "the same, and let it push to these branches too, such as main or 'release/*'",
    flag: "--git-push <branch>",
    ...OF_RUN,
  },
  sshAgent: { kind: "switch", help: "lend it your SSH agent and known hosts", flag: "--ssh-agent", ...OF_RUN },
  upstreamProxy: {
    kind: "text",
    help: "chain through this proxy (default: $HTTPS_PROXY)",
    flag: "--upstream-proxy <url>",
    ...OF_PROXY,
    config: "proxy",
  },
  ca: {
    kind: "list",
    isPath: true,
    help: "also trust the authorities in this PEM file",
    flag: "--ca <file>",
    ...OF_PROXY,
    config: "proxy",
  },
  egressLog: {
    kind: "text",
    isPath: true,
    help: "append the proxy's decisions here, as JSON lines",
    flag: "--egress-log <file>",
    ...OF_RUN,
  },
  noProxy: { kind: "list", help: "hosts that skip the upstream proxy", config: "proxy" },
  dailyBudget: { kind: "text", schema: (t) => t.tokens, help: "tokens for all of a day's runs", config: "proxy" },
  sets: { kind: "object", schema: (t) => t.ruleSets, default: {}, help: "lists of rules, for @NAME", config: "proxy" },
  routes: { kind: "object", schema: (t) => t.routes, default: {}, help: "key routes, by name", config: "proxy" },
  proxyLimits: {
    kind: "object",
    schema: (t) => t.proxyLimits,
    default: {},
    help: "the proxy's limits",
    config: "proxy",
    key: "limits",
  },
} as const satisfies Section;
