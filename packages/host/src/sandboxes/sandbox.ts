import { LINK_VERSION, PosternError } from "@postern/protocol";
import type { GuestLink } from "../link/guest-link.ts";
import type { SandboxKind } from "../policy/specification.ts";
import type { Blueprint } from "./specifier.ts";

/** A started sandbox. Only the registry makes one, and only the registry ends it. */
export interface Sandbox extends Readonly<Blueprint> {
  readonly id: string;
  readonly startedAt: number;
  readonly kind: SandboxKind;
  readonly link: GuestLink;
}

const ANSWER_MS = 60_000;

/** Tells a new guest where it is and what its commands get. If it cannot go on, its link is cut. */
export async function greet({ link, kind, spec, git }: Sandbox): Promise<void> {
  const { hello } = link.guest;
  // Without the socket, its connections go by way of the watcher, which adds the pass.
  if (hello.relay && kind.profile.hasOwnRules) hello.relay = { port: hello.relay.port };
  const { env, preferences, hosts, umask } = spec;
  const { workPath } = kind.profile;
  const work = hello.contained ? (git?.alias ?? workPath) : hello.work;
  const mounts = kind.profile.mounts.map(({ target }) => target);
  const greeting = { ...hello, work, workPath, mounts, env, preferences, hosts, umask };
  const { error, message } = await link.ask({ ...greeting, kind: "hello" }, ANSWER_MS);
  if (error) link.cut(new PosternError("sandbox_lost", `the guest could not start: ${message}`));
}

/** Has a guest wait for `orphanMs` when its watcher goes. Throws a PosternError if it will not. */
export async function askToEndure({ link }: Sandbox, orphanMs: number): Promise<void> {
  const { error, message } = await link.ask({ kind: "endure", orphanMs }, ANSWER_MS);
  if (error) link.cut(new PosternError("sandbox_lost", `the guest could not become durable: ${message}`));
  link.lost.throwIfAborted();
}

/** What the claims file keeps of a durable sandbox, so that the next watcher can have the same one. */
export interface SandboxRecord {
  /** The version of the link that its guest speaks, and of this record. */
  version: number;
  /** What its runner knows it by. */
  handle: string;
  sandbox: Omit<Sandbox, "link" | "kind">;
}

export function recordOf({ link, kind: _, ...sandbox }: Sandbox): SandboxRecord {
  // The guest has the variables already, and they may be secret.
  const spec = { ...sandbox.spec, env: {}, services: undefined };
  return { version: LINK_VERSION, handle: link.guest.lasting?.handle ?? "", sandbox: { ...sandbox, spec } };
}
