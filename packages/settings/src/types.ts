import { milliseconds, text } from "@postern/protocol";
import * as z from "zod";
import { GiB, KiB, MiB, size } from "./limits.ts";

// The types that a row of the table can have in place of its kind's. Each is made on need, since making them all would
// take a twentieth of a `postern run`.

export { environment, milliseconds } from "@postern/protocol";
export { enum as oneOf } from "zod";
export { ownAgents } from "./agents.ts";
export { count, limits } from "./limits.ts";
export { services } from "./services.ts";

/** The most that a journal entry can be set to keep of a run's output. */
export const MAX_OUTPUT_BYTES = 256 * KiB;

export const filled = text.min(1);
export const between = (least: number, most: number) => z.int().min(least).max(most);

const hostName = () =>
  text.regex(/^(?=.{1,253}$)(?![\d.]+$)\w[\w-]*(\.\w[\w-]*)*$/, "must be a host's name alone, such as shop.test");

const mount = () =>
  z.strictObject({
    source: filled,
    target: filled.regex(/^\//, "must be an absolute path"),
    readOnly: z.boolean().default(true),
  });

const toleration = () =>
  z.strictObject({
    key: text.optional(),
    operator: z.enum(["Equal", "Exists"]).optional(),
    value: text.optional(),
    effect: z.enum(["NoSchedule", "PreferNoSchedule", "NoExecute"]).optional(),
    tolerationSeconds: z.int().optional(),
  });

export const placement = () =>
  z.strictObject({
    nodeSelector: z.record(text, text).optional(),
    tolerations: z.array(toleration()).optional(),
    requests: z
      .strictObject({ cpus: z.number().min(0).optional(), memoryBytes: size(0).optional() })
      .optional()
      .describe("What the scheduler reserves for a sandbox"),
    annotations: z.record(text, text).optional(),
    seccompProfile: filled.optional().describe("A Localhost profile, relative to the kubelet's seccomp folder"),
  });

const claim = () =>
  text.regex(
    /^[a-z0-9][a-z0-9.-]*(\/(?!\.\.?(\/|$))[^/]+)*$/,
    'must be a claim, or a folder in one, such as "work" or "work/tree"',
  );

export const kubernetes = () =>
  placement().extend({
    context: filled.optional().describe("A context of the kubeconfig; its current one if absent"),
    namespace: filled.optional(),
    workspaceClaim: claim().optional().describe("CLAIM or CLAIM/FOLDER: what the watcher has at workspace"),
    homesClaim: claim().optional().describe("CLAIM or CLAIM/FOLDER: what the watcher has at root"),
    runtimeImage: filled.optional().describe("This build's Postern image; that of the watcher's pod if absent"),
    shareRuntime: z.boolean().default(true).describe("Keep one copy of the guest's runtime on the homes claim"),
    imagePullSecrets: z.array(filled).default([]),
    checkAddress: z
      .union([z.ipv4(), z.ipv6()], "must be an IP address")
      .optional()
      .describe("Where pods reach the watcher"),
    allowVsock: z.boolean().default(false),
    allowNodeAccess: z.boolean().default(false).describe("Serve although a sandbox can reach its own node"),
    scheduleTimeoutMs: milliseconds.default(30_000).describe("How long a pod may wait for a node"),
    startTimeoutMs: milliseconds.default(300_000).describe("How long a pod may take to start, pulls included"),
  });

export const journal = () =>
  z.strictObject({
    keepDays: z.number().min(0).default(30).describe("Remove a session this long after its last entry; 0 for never"),
    keepBytes: size(0).prefault(GiB).describe("Remove what is oldest while the journal is larger; 0 for no limit"),
    outputBytes: size(0, MAX_OUTPUT_BYTES)
      .prefault(64 * KiB)
      .describe("How much of a run's output its entry keeps: half from the start, half from the end"),
    recordingBytes: size(0)
      .prefault(32 * MiB)
      .describe("The largest recording of an interactive run; 0 for no recordings"),
  });

const proxyName = () =>
  z.string().regex(/^[a-z0-9][a-z0-9_-]{0,62}$/, "must be named in lower-case letters, digits, - and _, with no @");

const route = () =>
  z.strictObject({
    upstream: z.string().optional().describe("Its base URL"),
    header: z
      .string()
      .regex(/^[A-Za-z0-9_-]+$/, "must be a header's name, such as x-api-key")
      .refine((name) => !/^(host|connection|upgrade|content-length|transfer-encoding|accept-encoding)$/i.test(name), {
        error: "is a header that the proxy sets itself: choose another",
      })
      .optional()
      .describe("The header that carries the key"),
    prefix: z
      .string()
      .regex(/^[ -~]*$/, "must be printable ASCII")
      .optional()
      .describe("Goes before the key"),
    keyVariable: z
      .string()
      .regex(/^[A-Za-z_]\w*$/, "must be a variable's name, not the key itself")
      .optional()
      .describe("The variable that holds the key"),
    keyFile: filled.optional().describe("The file that holds the key"),
    calls: z
      .array(z.string().regex(/^([A-Z,]+ )?\/[!-~]*$/, 'must be a method and a path, such as "POST /v1/messages"'))
      .optional()
      .describe("The calls that get the key"),
  });

const secret = () =>
  z
    .strictObject({
      hosts: z.array(filled).optional().describe("Where it goes in every run, beside the hosts of --secret"),
      file: filled.optional().describe("The file that holds the value"),
      dotenv: filled.optional().describe("The dotenv file that has it, relative to the work tree"),
      command: filled.optional().describe("A shell line that prints it, and is run again after a 401"),
    })
    .refine(({ file, dotenv, command }) => [file, dotenv, command].filter(Boolean).length < 2, {
      error: "must have only one of file, dotenv and command",
    });

const socketsByPort = () =>
  z
    .record(z.string().regex(/^[1-9]\d{0,4}$/, "must be a port"), filled.regex(/^\//, "must be an absolute path"))
    .default({});

const upToAnHour = () => between(1, 3_600_000);

export const proxyLimits = () =>
  z.strictObject({
    connections: between(1, 65_536).default(512),
    headerBytes: between(KiB, MiB).default(32 * KiB),
    headerTimeoutMs: upToAnHour().default(15_000),
    connectTimeoutMs: upToAnHour().default(30_000),
    halfCloseTimeoutMs: upToAnHour().default(60_000),
    askTimeoutMs: upToAnHour().default(60_000),
  });

export const hostNames = () => z.array(hostName());
export const workPath = () => text.regex(/^(host$|\/)/, 'must be an absolute path such as "/workspace", or "host"');
export const mounts = () => z.array(mount());
export const portSockets = () => z.strictObject({ publish: socketsByPort(), forward: socketsByPort() });
/** The proxy reads the count, which may have a unit. */
export const tokens = () => z.union([z.number(), z.string()], 'must be a number of tokens, or text such as "2M"');
export const ruleSets = () => z.record(proxyName(), z.array(text));
export const routes = () => z.record(proxyName(), route());
export const secrets = () => z.record(z.string().regex(/^[A-Za-z_]\w*$/, "must be a variable's name"), secret());

export type Placement = z.output<ReturnType<typeof placement>>;
export type Mount = z.output<ReturnType<typeof mount>>;
export type JournalSettings = z.output<ReturnType<typeof journal>>;
