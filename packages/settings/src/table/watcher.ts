import type { Section } from "./setting.ts";

export const RUNNERS = ["docker", "native", "kubernetes", "local"] as const;

const ON_HOST = { variable: true, config: "top" } as const;
const WATCH = { commands: ["watch"], ...ON_HOST } as const;

/** The watcher's folders, engine and spares. */
export const WATCHER = {
  mailbox: {
    kind: "text",
    isPath: true,
    help: "the shared folder (default: $POSTERN_MAILBOX, then for a launcher /run/memory)",
    flag: "--mailbox <dir>",
    commands: ["watch", "launch", "attach", "ps", "cancel", "ping", "done", "egress", "mcp", "socket"],
    ...ON_HOST,
  },
  config: {
    kind: "text",
    isPath: true,
    help: "the config file (default, except for egress: ~/.config/postern/config.json)",
    flag: "--config <file>",
    commands: ["run", "watch", "compose", "doctor", "image", "log", "egress"],
    variable: true,
    saved: "sandbox",
  },
  // Saved for runs alone, since a saved `local` must not take the isolation from a watcher.
  runner: {
    kind: "text",
    schema: (t) => t.oneOf(RUNNERS),
    default: "docker",
    help: "docker (also Podman), native (no engine), local (no isolation), or for a watcher kubernetes",
    flag: "--runner <name>",
    commands: ["run", "watch", "doctor"],
    ...ON_HOST,
    saved: "run",
  },
  root: {
    kind: "text",
    isPath: true,
    help: "the record root, which holds the homes",
    flag: "--root <dir>",
    commands: ["run", "watch", "doctor"],
    ...ON_HOST,
  },
  state: {
    kind: "text",
    isPath: true,
    help: "the watcher's own folder: claims and journal",
    flag: "--state <dir>",
    commands: ["run", "watch", "doctor", "log"],
    ...ON_HOST,
  },
  egress: {
    kind: "text",
    isPath: true,
    help: "the folder that holds the proxy's egress.sock",
    flag: "--egress <dir>",
    ...WATCH,
  },
  concurrency: {
    kind: "integer",
    schema: (t) => t.count(),
    default: 16,
    help: "sandboxes at work at once",
    flag: "--concurrency <n>",
    ...WATCH,
  },
  warm: {
    kind: "integer",
    schema: (t) => t.between(0, 64),
    default: 2,
    help: "spare sandboxes for each profile and home in use",
    flag: "--warm <n>",
    ...WATCH,
  },
  warmTotal: {
    kind: "integer",
    schema: (t) => t.count(),
    default: 8,
    help: "spares in all; never fewer than warm",
    ...ON_HOST,
  },
  warmIdleMs: {
    kind: "integer",
    schema: (t) => t.milliseconds,
    default: 300_000,
    help: "retire spares after this long without a request",
    ...ON_HOST,
  },
  historyMs: {
    kind: "integer",
    schema: (t) => t.milliseconds,
    default: 60_000,
    help: "how long a collected request's .json and .exit stay",
    ...ON_HOST,
  },
  poll: { kind: "switch", default: false, help: "do not ask for file events", flag: "--poll", ...WATCH },
  keep: { kind: "switch", default: false, help: "carry on after done, as a service", flag: "--keep", ...WATCH },
  fresh: {
    kind: "switch",
    default: false,
    help: "clear the mailbox and begin a new session",
    flag: "--fresh",
    ...WATCH,
  },
  selinux: {
    kind: "text",
    schema: (t) => t.oneOf(["relabel", "disable"]),
    help: "relabel or disable; required on an engine with SELinux",
    ...ON_HOST,
  },
  localFileRoots: {
    kind: "switch",
    default: false,
    help: "let fileRoots reach this machine's folders on the local runner",
    config: "top",
  },
  guestNode: { kind: "text", isPath: true, help: "the Node binary for sandboxes (default: the watcher's)", ...ON_HOST },
  guestImage: { kind: "text", help: "an image to take that Node from instead", ...ON_HOST },
  profiles: { kind: "object", default: {}, help: "named kinds of sandbox", config: "top" },
  agents: { kind: "object", schema: (t) => t.ownAgents(), help: "presets of your own, for --agent", config: "top" },
  kubernetes: {
    kind: "group",
    schema: (t) => t.kubernetes(),
    default: {},
    help: "that runner's settings",
    config: "top",
  },
  journal: { kind: "group", schema: (t) => t.journal(), default: {}, help: "what the journal keeps", config: "top" },
} as const satisfies Section;
