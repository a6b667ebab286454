import { environment, MAX_DELAY_MS, milliseconds, text } from "@postern/protocol";
import * as z from "zod";
import { ownAgents } from "./agents.ts";
import { formatVersion } from "./format-version.ts";
import { journalSettings } from "./journal.ts";
import { GiB, KiB, MiB, size } from "./size.ts";

export const DEFAULT_IMAGE = "postern-harness";

const path = text.min(1);
const hostName = text.regex(
  /^(?=.{1,253}$)(?![\d.]+$)\w[\w-]*(\.\w[\w-]*)*$/,
  "must be a host's name alone, such as shop.test",
);
const count = z.int().min(1);

const sandboxLimits = z.strictObject({
  runOutputBytes: size(1),
  memoryBytes: size(0).refine((bytes) => bytes === 0 || bytes >= 64 * MiB, 'must be at least "64MiB", or 0 for none'),
  tmpBytes: size(MiB),
  diskBytes: size(0).optional(),
  cpus: z.number().refine((cpus) => cpus === 0 || cpus >= 0.01, "must be at least 0.01, or 0 for none"),
  processes: z.int().refine((processes) => processes === 0 || processes >= 32, "must be at least 32, or 0 for none"),
  maxTimeMs: z.int().min(1).max(MAX_DELAY_MS),
});

const limits = sandboxLimits.extend({
  requestBytes: size(KiB, 64 * MiB),
  requestDepth: z.int().min(2).max(1000),
  waitingRequests: z.int().min(0),
  activeRequests: count,
  homes: count,
  terminals: count,
  jobs: count,
  sessionOutputBytes: size(1),
  orphanMs: milliseconds.describe("How long a durable sandbox waits for the next watcher"),
});

export type Limits = z.output<typeof limits>;
export type SandboxLimits = z.output<typeof sandboxLimits>;

export const DEFAULT_LIMITS: Limits = {
  requestBytes: 4 * MiB,
  requestDepth: 16,
  waitingRequests: 10_000,
  activeRequests: 256,
  homes: 256,
  terminals: 8,
  jobs: 8,
  runOutputBytes: GiB,
  sessionOutputBytes: 64 * GiB,
  memoryBytes: 4 * GiB,
  tmpBytes: GiB,
  cpus: 4,
  processes: 1024,
  maxTimeMs: 24 * 60 * 60 * 1000,
  orphanMs: 10 * 60 * 1000,
};

const mount = z.strictObject({
  source: path,
  target: path.regex(/^\//, "must be an absolute path"),
  readOnly: z.boolean().default(true),
});

/** What a profile can set. The top level sets the same, for requests that name no profile and beneath every profile. */
const profileFields = {
  image: text.min(1).optional(),
  mounts: z.array(mount).default([]).describe("Extra host folders"),
  hide: z.array(path).default([]).describe("Paths in the work tree that a sandbox sees as empty"),
  hosts: z.array(hostName).default([]).describe("Names that mean the sandbox itself"),
  env: environment.default({}).describe("Variables for requests that set inherit"),
  readOnlyWorkspace: z.boolean().optional(),
  temporaryHome: z.boolean().optional().describe("Give each sandbox an empty home, whichever its request names"),
  runtime: text.min(1).optional().describe("An OCI runtime such as runsc, or a Kubernetes runtime class"),
};

const toleration = z.strictObject({
  key: text.optional(),
  operator: z.enum(["Equal", "Exists"]).optional(),
  value: text.optional(),
  effect: z.enum(["NoSchedule", "PreferNoSchedule", "NoExecute"]).optional(),
  tolerationSeconds: z.int().optional(),
});

const placement = z.strictObject({
  nodeSelector: z.record(text, text).optional(),
  tolerations: z.array(toleration).optional(),
  requests: z
    .strictObject({ cpus: z.number().min(0).optional(), memoryBytes: size(0).optional() })
    .optional()
    .describe("What the scheduler reserves for a sandbox"),
  annotations: z.record(text, text).optional(),
  seccompProfile: path.optional().describe("A Localhost profile, relative to the kubelet's seccomp folder"),
});

const claim = text.regex(
  /^[a-z0-9][a-z0-9.-]*(\/(?!\.\.?(\/|$))[^/]+)*$/,
  'must be a claim, or a folder in one, such as "work" or "work/tree"',
);

const kubernetes = placement.extend({
  context: text.min(1).optional().describe("A context of the kubeconfig; its current one if absent"),
  namespace: text.min(1).optional(),
  workspaceClaim: claim.optional().describe("CLAIM or CLAIM/FOLDER: what the watcher has at workspace"),
  homesClaim: claim.optional().describe("CLAIM or CLAIM/FOLDER: what the watcher has at root"),
  runtimeImage: text.min(1).optional().describe("This build's Postern image; that of the watcher's pod if absent"),
  shareRuntime: z.boolean().default(true).describe("Keep one copy of the guest's runtime on the homes claim"),
  imagePullSecrets: z.array(text.min(1)).default([]),
  checkAddress: z
    .union([z.ipv4(), z.ipv6()], "must be an IP address")
    .optional()
    .describe("Where pods reach the watcher"),
  allowVsock: z.boolean().default(false),
  allowNodeAccess: z.boolean().default(false).describe("Serve although a sandbox can reach its own node"),
  scheduleTimeoutMs: milliseconds.default(30_000).describe("How long a pod may wait for a node"),
  startTimeoutMs: milliseconds.default(300_000).describe("How long a pod may take to start, pulls included"),
});

const profile = z.strictObject({
  ...profileFields,
  workspace: path.nullable().optional().describe("A work tree of its own; null for an empty one that is thrown away"),
  allow: z.array(text).optional().describe("What the proxy lets its sandboxes reach, beside proxy.allow"),
  limits: sandboxLimits.partial().default({}),
  kubernetes: placement.optional(),
});

export const settingsSchema = z.strictObject({
  $schema: z.string().optional(),
  version: formatVersion,
  mailbox: path.optional(),
  workspace: path.optional(),
  workPath: text
    .regex(/^(host$|\/)/, 'must be an absolute path such as "/workspace", or "host"')
    .optional()
    .describe('Where commands have the work tree, beside /work; "host" for its own path'),
  root: path.optional().describe("The record root, which holds the homes"),
  state: path.optional().describe("The watcher's own folder: claims and journal"),
  egress: path.optional().describe("The folder that holds egress.sock"),
  runner: z.enum(["docker", "kubernetes", "local"]).default("docker"),
  concurrency: count.default(16).describe("Sandboxes at work at once"),
  warm: z.int().min(0).max(64).default(2).describe("Spare sandboxes for each recently used profile and home"),
  warmTotal: count.default(8).describe("Spare sandboxes in all; never fewer than warm"),
  warmIdleMs: milliseconds.default(300_000).describe("Spares are retired after this long without a request"),
  historyMs: milliseconds.default(60_000).describe("How long the .json and .exit of a collected request stay"),
  poll: z.boolean().default(false),
  keep: z.boolean().default(false),
  fresh: z.boolean().default(false),
  protectGit: z.boolean().default(true),
  onGuardLoss: z.enum(["stop", "warn"]).default("stop"),
  selinux: z.enum(["relabel", "disable"]).optional(),
  localFileRoots: z.boolean().default(false).describe("Let fileRoots reach this machine's folders on the local runner"),
  guestNode: path.optional().describe("The Node binary to put in sandboxes; the watcher's own if absent"),
  guestImage: text.min(1).optional().describe("An image to take that Node from, in place of guestNode"),
  ...profileFields,
  limits: limits.partial().default({}),
  profiles: z.record(z.string().regex(/^[\w.-]{1,64}$/, "is not a plain name"), profile).default({}),
  agents: ownAgents.optional(),
  kubernetes: kubernetes.prefault({}),
  journal: journalSettings.prefault({}),
  proxy: z.unknown().optional().describe("Read by postern egress"),
});

/** The watcher's settings, as a config file or a caller gives them. */
export type SettingsInput = z.input<typeof settingsSchema>;
export type Settings = z.output<typeof settingsSchema> & { configFile?: string | undefined };
export type Placement = z.output<typeof placement>;
export type Mount = z.output<typeof mount>;
