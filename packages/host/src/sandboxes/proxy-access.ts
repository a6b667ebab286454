import { createHash, randomBytes } from "node:crypto";
import { chmodSync, type FSWatcher, lstatSync, mkdirSync, symlinkSync, watch } from "node:fs";
import { join } from "node:path";
import {
  debugFailure,
  EGRESS_OFFER,
  EGRESS_SOCKET,
  environment,
  LENT_DIR,
  PASS_TARGET,
  PROXY_SERVICE,
} from "@postern/protocol";
import { Folder, parseStored } from "@postern/system";
import * as z from "zod";
import { dialProxy } from "../link/connections.ts";
import type { GuestLink } from "../link/guest-link.ts";
import type { Sandbox } from "./sandbox.ts";

const MAX_OFFER_BYTES = 512 * 1024;

/** What a proxy leaves beside its socket: the authorities to trust, and variables such as placeholders. */
const OFFER = {
  what: "the proxy's offer",
  version: 1,
  schema: z.object({ certificates: z.array(z.string()), variables: environment }),
};

/** The launcher can write the folder, and must not be able to keep sandboxes from starting. */
function readOffer(path: string) {
  try {
    using folder = new Folder(path);
    const text = folder.readText(EGRESS_OFFER, MAX_OFFER_BYTES);
    return text === undefined ? undefined : parseStored(OFFER, text, EGRESS_OFFER);
  } catch (error) {
    return debugFailure("reading the proxy's offer")(error);
  }
}

/** Joins a host's sandboxes to its proxy, if it has one. */
export class ProxyAccess {
  readonly #secret = randomBytes(32).toString("hex");
  readonly #links = new Set<GuestLink>();
  /** Holds the proxy's socket and its offer. */
  #folder: string | undefined;
  #isInMailbox = false;
  #watcher: FSWatcher | undefined;

  constructor(folder: string | undefined) {
    this.#folder = folder;
  }

  /** For `host.json`, where the proxy finds it. */
  get passHash(): string {
    return createHash("sha256").update(this.#secret).digest("hex");
  }

  /**
   * A launcher may serve its proxy in the mailbox, which no sandbox may see. The guest then listens on a socket of its
   * own. Gives the folder that a sandbox gets in place of the mailbox, which holds only the way to that socket.
   */
  useMailbox(mailbox: string, systemFiles: string): string {
    [this.#folder, this.#isInMailbox] = [mailbox, true];
    const folder = join(systemFiles, "proxy-link");
    const link = join(folder, EGRESS_SOCKET);
    mkdirSync(folder, { recursive: true });
    chmodSync(folder, 0o755);
    if (!lstatSync(link, { throwIfNoEntry: false })) symlinkSync(join(LENT_DIR, EGRESS_SOCKET), link);
    return folder;
  }

  /**
   * Lets the sandbox reach the proxy over its stream. Where its profile has rules of its own, a pass before each
   * connection tells the proxy whose it is. The watcher adds that, so the secret never enters a sandbox.
   */
  connect({ id, kind: { profile }, spec, link }: Sandbox): void {
    const folder = this.#isInMailbox ? this.#folder : spec.egress;
    if (!folder) return;
    const pass = `CONNECT ${PASS_TARGET} HTTP/1.1\r\nPostern-Pass: ${this.#secret} ${id} ${profile.name}\r\n\r\n`;
    link.connections.offer(PROXY_SERVICE, () => {
      const proxy = dialProxy(folder);
      if (profile.hasOwnRules && !this.#isInMailbox) proxy?.write(pass);
      return proxy;
    });
  }

  /** Prepares a new guest. */
  async equip(link: GuestLink): Promise<void> {
    await Promise.all([this.#isInMailbox && link.lend({ proxySocket: true }), this.passOffersTo(link)]);
  }

  /** The proxy may start after a sandbox, start again, or get new rules, so each later offer is passed on too. */
  async passOffersTo(link: GuestLink): Promise<void> {
    if (!this.#folder) return;
    this.#links.add(link);
    link.lost.addEventListener("abort", () => this.#links.delete(link));
    this.#watcher ??= this.#watch(this.#folder);
    await this.#lend(this.#folder, [link]);
  }

  close(): void {
    this.#watcher?.close();
  }

  #watch(folder: string): FSWatcher | undefined {
    const report = debugFailure("following the proxy's offer");
    try {
      return watch(folder, { persistent: false }, (_, name) => {
        if (name === EGRESS_OFFER) this.#lend(folder, [...this.#links]).catch(report);
      }).on("error", report);
    } catch (error) {
      return report(error);
    }
  }

  async #lend(folder: string, links: GuestLink[]): Promise<void> {
    const offer = readOffer(folder);
    if (offer) await Promise.all(links.map((link) => link.lend(offer)));
  }
}
