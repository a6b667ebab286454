import { type FSWatcher, watch } from "node:fs";
import { debugFailure, EGRESS_OFFER, environment } from "@postern/protocol";
import { Folder, parseStored } from "@postern/system";
import * as z from "zod";
import type { GuestLink } from "../link/guest-link.ts";

const MAX_OFFER_BYTES = 512 * 1024;

const FORMAT = {
  what: "the proxy's offer",
  version: 1,
  schema: z.object({ certificates: z.array(z.string()), variables: environment }),
};

/**
 * Passes on what a proxy has left beside its socket: the authorities to trust, and variables such as placeholders. The
 * proxy may start after a sandbox, start again, or get new rules, so each change goes to the running sandboxes too.
 */
export class ProxyOffer {
  readonly #path: string;
  readonly #links = new Set<GuestLink>();
  #watcher: FSWatcher | undefined;

  constructor(folder: string) {
    this.#path = folder;
  }

  async equip(link: GuestLink): Promise<void> {
    this.#links.add(link);
    link.lost.addEventListener("abort", () => this.#links.delete(link));
    this.#watcher ??= this.#watch();
    await this.#lend([link]);
  }

  close(): void {
    this.#watcher?.close();
  }

  #watch(): FSWatcher | undefined {
    const report = debugFailure("following the proxy's offer");
    try {
      return watch(this.#path, { persistent: false }, (_, name) => {
        if (name === EGRESS_OFFER) this.#lend([...this.#links]).catch(report);
      }).on("error", report);
    } catch (error) {
      return report(error);
    }
  }

  async #lend(links: GuestLink[]): Promise<void> {
    const offer = this.#read();
    if (offer) await Promise.all(links.map((link) => link.lend(offer)));
  }

  /** The launcher can write the folder, and must not be able to keep sandboxes from starting. */
  #read() {
    try {
      using folder = new Folder(this.#path);
      const text = folder.readText(EGRESS_OFFER, MAX_OFFER_BYTES);
      return text === undefined ? undefined : parseStored(FORMAT, text, EGRESS_OFFER);
    } catch (error) {
      return debugFailure("reading the proxy's offer")(error);
    }
  }
}
