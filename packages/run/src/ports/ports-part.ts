import type { GuestLink, Host } from "@postern/host";
import { messageOf, PosternError } from "@postern/protocol";
import { sourceOf } from "@postern/settings";
import { ask } from "../control/ask.ts";
import { findRun } from "../runs/find-runs.ts";
import type { RunContext, RunPart } from "../runs/run-part.ts";
import type { Notice } from "../runs/waiting.ts";
import { type Publication, parseForwards, parsePublication } from "./mappings.ts";
import { PublishedPorts } from "./published-ports.ts";

const NO_ROUTE =
  "a program dialled an address, and a sandbox has no route to any: use a name with --allow HOST[:PORT], or --forward PORT:ADDRESS:PORT";

/** What `postern port` asks of a run. With neither field it only lists. */
interface PortRequest {
  add?: Publication;
  /** A port on the host. */
  remove?: number;
}

/** The published ports of one run. Every run has this part, since a port can be added later. */
export class PortsPart implements RunPart {
  readonly #context: RunContext;
  readonly #published = new PublishedPorts((socket, port) => {
    if (this.#link) this.#link.connections.connect(socket, port);
    else socket.destroy();
  });
  #link: GuestLink | undefined;
  #stopped = false;

  constructor(context: RunContext) {
    this.#context = context;
    context.control.handle("port", (request: PortRequest) => this.#change(request));
  }

  async prepare(): Promise<undefined> {
    const { plan, notice } = this.#context;
    const isSaved = (text: string) => sourceOf(plan, "publish", text) === "saved";
    // Typed ones have the first claim to a port.
    for (const text of plan.publish.toSorted((one, other) => Number(isSaved(one)) - Number(isSaved(other)))) {
      const wanted = parsePublication(text);
      try {
        const { hostPort, port } = await this.#add(wanted);
        if (wanted.hostPort === 0) notice(`port ${port} is published at localhost:${hostPort}`);
      } catch (error) {
        if (!isSaved(text)) throw error;
        notice(`going on without the saved --publish ${text}, since ${messageOf(error).split(": ")[0]}`);
      }
    }
  }

  async start(host: Host, label: string): Promise<void> {
    (await host.start(label)).equip((sandbox) => {
      // A sandbox that was started ahead is replaced when it is out of date.
      if (!this.#link || this.#link.lost.aborted) this.#link = sandbox.link;
    });
  }

  stop(): void {
    this.#stopped = true;
    this.#published.close();
  }

  summary(): string[] {
    // An agent's tools probe the network unasked.
    return this.#link?.connections.hadNoRoute && this.#context.plan.agent === undefined ? [NO_ROUTE] : [];
  }

  /** Gives the publication that was added, or else all that there are now. */
  async #change({ add, remove }: PortRequest): Promise<Publication[]> {
    if (this.#stopped) throw new PosternError("interrupted", "the run is ending");
    if (add) return [await this.#add(add)];
    if (remove !== undefined && !this.#published.remove(remove)) {
      const known = this.#published.list().map(({ hostPort }) => hostPort);
      const wayOut = known.length > 0 ? `name one of ${known.join(", ")}` : "it has none";
      throw new PosternError("not_found", `port ${remove} on this machine is not published by this run: ${wayOut}`);
    }
    return this.#published.list();
  }

  async #add(wanted: Publication): Promise<Publication> {
    const { forward, runner } = this.#context.plan;
    if (parseForwards(forward).some(({ port }) => port === wanted.port)) {
      const message = `port ${wanted.port} inside is taken by --forward, so it cannot be published: use another`;
      throw new PosternError("invalid_config", message);
    }
    // There the command has this machine's loopback, and a listener would take its port away.
    if (runner === "local" && wanted.hostPort === wanted.port) return wanted;
    return this.#published.add(wanted);
  }
}

/** `postern port`: publishes a port of a live run, takes one back, or with no mapping lists them. */
export async function changePorts(
  name: string,
  mapping: string | undefined,
  remove: boolean,
  notice: Notice,
): Promise<Publication[]> {
  if (remove && mapping === undefined) {
    throw new PosternError("invalid_request", "--remove needs a port: name the one on this machine");
  }
  const wanted = mapping === undefined ? undefined : parsePublication(mapping, "the port");
  const request: PortRequest = remove ? { remove: wanted?.hostPort } : { add: wanted };
  return ask((await findRun(name, notice)).folder.socket, { op: "port", ...request });
}
