import * as z from "zod";

// What the watcher writes. Launchers import only the types, so that they start without zod.

export const resultSchema = z.looseObject({
  exit: z.int().min(0).max(255),
  outBytes: z.int().min(0).describe("The final length of req-N.out"),
  errBytes: z.int().min(0).describe("The final length of req-N.err; 0 when it is absent"),
  durationMs: z.number().min(0).describe("From the claim to the answer"),
  error: z.string().optional().describe("Why it failed, when the failure is not the command's own"),
  message: z.string().optional(),
  notices: z.array(z.string()).optional().describe("Messages for the user, such as where git work was set aside"),
  attached: z
    .boolean()
    .optional()
    .describe("Another launcher is attached and may still be reading, so leave the files"),
});

export const progressSchema = z.looseObject({
  inBytes: z.int().min(0).describe("How much of req-N.in the watcher has passed on"),
  pid: z.int().optional().describe("The command's process id, as the sandbox sees it"),
});

export const hostSchema = z.looseObject({
  protocol: z.int(),
  features: z.array(z.string()),
  limits: z.record(z.string(), z.number()),
  session: z.string().describe("Results are valid only while this stays the same"),
  instance: z.string().describe("The watcher process"),
  state: z.string().describe("starting, ready, ending or stopped"),
  next: z.int().min(0).describe("A free request number"),
  beat: z.int().describe("Changes every second while the watcher lives"),
  fault: z.string().optional().describe("Why no sandbox can start now: the engine does not answer"),
  waits: z
    .looseObject({ sandbox: z.string().optional(), terminal: z.string().optional() })
    .optional()
    .describe("Present while requests wait: what for, in words"),
  runner: z.string().describe("docker, native, kubernetes, or local (no isolation)"),
  profiles: z.array(z.string()),
  workspace: z.string().describe("The work tree's path on the watcher's side"),
  workPaths: z
    .record(z.string(), z.string())
    .optional()
    .describe('Where sandboxes have the work tree beside /work, by profile; the top level is under ""'),
  passHash: z.string().optional().describe("SHA-256 of the secret with which the watcher names a sandbox to the proxy"),
});

export type Result = z.output<typeof resultSchema>;
export type Progress = z.output<typeof progressSchema>;
export type HostInfo = z.output<typeof hostSchema>;
