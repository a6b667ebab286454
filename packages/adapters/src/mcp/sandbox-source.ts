import { connect, type Postern, type Sandbox } from "@postern/client";
import { debugFailure } from "@postern/protocol";

export interface SandboxFlags {
  mailbox?: string;
  home?: string;
  profile?: string;
  whoami?: string;
  fileRoot?: string[];
}

/** The server's one sandbox. It opens at the first call, so the agent may start before the watcher, and again if lost. */
export class SandboxSource {
  readonly #flags: SandboxFlags;
  readonly #ending = new AbortController();
  readonly #notices: string[] = [];
  #postern: Postern | undefined;
  #sandbox: Sandbox | undefined;
  #opening: Promise<Sandbox> | undefined;

  constructor(flags: SandboxFlags) {
    this.#flags = flags;
  }

  /** `replaced` says that this sandbox takes the place of one that was lost. */
  async get(clientName: string | undefined): Promise<{ sandbox: Sandbox; replaced: boolean }> {
    const before = this.#sandbox;
    if (before && !before.closed) return { sandbox: before, replaced: false };
    this.#opening ??= this.#open(clientName).finally(() => {
      this.#opening = undefined;
    });
    return { sandbox: await this.#opening, replaced: before !== undefined };
  }

  /** What Postern has said since the last call. */
  takeNotices(): string[] {
    return this.#notices.splice(0);
  }

  async close(): Promise<void> {
    this.#ending.abort();
    await this.#opening?.catch(debugFailure("opening the sandbox"));
    await this.#postern?.close();
  }

  async #open(clientName: string | undefined): Promise<Sandbox> {
    const { mailbox, home, profile, fileRoot: fileRoots } = this.#flags;
    const whoami = this.#flags.whoami || process.env.POSTERN_WHOAMI || clientName?.slice(0, 100);
    // The mailbox may have been made anew since.
    await this.#postern?.close();
    this.#postern = await connect({ mailbox, whoami, onNotice: (notice) => this.#notices.push(notice) });
    this.#sandbox = await this.#postern.open({ home, profile, fileRoots, signal: this.#ending.signal });
    return this.#sandbox;
  }
}
