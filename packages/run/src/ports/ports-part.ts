import type { GuestLink } from "@postern/host";
import { messageOf, PosternError, tolerate } from "@postern/protocol";
import { type Profile, sourceOf } from "@postern/settings";
import { ask } from "../control/ask.ts";
import { findRun } from "../runs/find-runs.ts";
import type { RunContext, RunPart } from "../runs/run-part.ts";
import type { Notice } from "../runs/waiting.ts";
import { Forwards } from "./forwards.ts";
import { type Forward, type Publication, parseForward, parseForwards, parsePublication } from "./mappings.ts";
import { PublishedPorts } from "./published-ports.ts";

/** Tells an agent its ports and services. Its note cannot, since that is in a home which runs share. */
const PORTS_VARIABLE = "SANDBOX_PORTS";
const NEAR_PORTS = 20;
const NO_ROUTE =
  "a program dialled an address, and a sandbox has no route to any: use a name with --allow HOST[:PORT], or --forward PORT:ADDRESS:PORT";

/** What `postern port` asks of a run. With no field it only lists. */
interface PortRequest {
  add?: Publication | undefined;
  /** A port on the host. */
  remove?: number | undefined;
  forward?: Forward | undefined;
  /** A port inside. */
  removeForward?: number | undefined;
}

export interface Ports {
  ports: Publication[];
  forwards: Forward[];
}

/** The published and forwarded ports of one run. Every run has this part, since a port can be added later. */
export class PortsPart implements RunPart {
  readonly #context: RunContext;
  readonly #published = new PublishedPorts((socket, port) => {
    const link = this.#context.link();
    if (link) link.connections.connect(socket, port);
    else socket.destroy();
  });
  readonly #forwards: Forwards;
  #stopped = false;

  constructor(context: RunContext) {
    this.#context = context;
    this.#forwards = new Forwards(context.plan.runner);
    for (const forward of parseForwards(context.plan.forward)) this.#forwards.add(forward);
    context.control.handle("port", (request: PortRequest) => this.#change(request));
  }

  async prepare(): Promise<undefined> {
    const { plan, notice } = this.#context;
    const isSaved = (text: string) => sourceOf(plan, "publish", text) === "saved";
    // Typed ones have the first claim to a port.
    for (const text of plan.publish.toSorted((one, other) => Number(isSaved(one)) - Number(isSaved(other)))) {
      const wanted = parsePublication(text);
      const tell = ({ hostPort, port }: Publication, why = "") =>
        notice(`port ${port} is published at localhost:${hostPort}${why}`);
      try {
        const published = await this.#publish(wanted);
        if (wanted.hostPort === 0) tell(published);
      } catch (error) {
        if (!isSaved(text)) throw error;
        // All the runs of a project have its saved ports, so these give way.
        const why = `, since ${messageOf(error).split(": ")[0]}`;
        if (this.#isForwarded(wanted.port)) notice(`going on without the saved --publish ${text}${why}`);
        else tell(await this.#publishNear(wanted), why);
      }
    }
  }

  async equip(link: GuestLink, profile: Profile): Promise<void> {
    await this.#forwards.lendTo(link);
    if (this.#context.plan.agent === undefined) return;
    await link.lend({ variables: { [PORTS_VARIABLE]: this.#forAgent(profile) } });
  }

  status() {
    return { ports: this.#published.list() };
  }

  stop(): void {
    this.#stopped = true;
    this.#published.close();
  }

  summary(): string[] {
    // An agent's tools probe the network unasked.
    const noRoute = this.#context.link()?.connections.hadNoRoute && this.#context.plan.agent === undefined;
    return [...(noRoute ? [NO_ROUTE] : []), ...this.#forwards.failures];
  }

  #forAgent({ services }: Profile): string {
    const lines = [
      ...services.map(
        ({ name, image, ready }) =>
          `The service ${name} (${image}) is at ${name}${ready.port ? `:${ready.port}` : ""}. It began empty.`,
      ),
      ...this.#published
        .list()
        .map(({ hostPort, port }) => `Your port ${port} is localhost:${hostPort} for your user.`),
      ...this.#forwards
        .list()
        .map(({ host, hostPort, port }) => `localhost:${port} leads to your user's ${host}:${hostPort}.`),
    ];
    return lines.join("\n") || "None.";
  }

  /** Gives what was added, or else all that there is now. */
  async #change({ add, remove, forward, removeForward }: PortRequest): Promise<Ports> {
    if (this.#stopped) throw new PosternError("interrupted", "the run is ending");
    if (add) return { ports: [await this.#publish(add)], forwards: [] };
    if (forward) return { ports: [], forwards: [await this.#forward(forward)] };
    const [ports, forwards] = [this.#published.list(), this.#forwards.list()];
    if (remove !== undefined && !this.#published.remove(remove)) {
      throw notFound(
        `port ${remove} on this machine is not published`,
        ports.map(({ hostPort }) => hostPort),
      );
    }
    if (removeForward !== undefined && !this.#forwards.remove(removeForward)) {
      throw notFound(
        `port ${removeForward} inside is not forwarded`,
        forwards.map(({ port }) => port),
      );
    }
    return { ports, forwards };
  }

  #isForwarded(port: number): boolean {
    return this.#forwards.list().some((forward) => forward.port === port);
  }

  async #publish(wanted: Publication): Promise<Publication> {
    if (this.#isForwarded(wanted.port)) {
      const message = `port ${wanted.port} inside is taken by --forward, so it cannot be published: use another`;
      throw new PosternError("invalid_config", message);
    }
    // There the command has this machine's loopback, and a listener would take its port away.
    if (this.#context.plan.runner === "local" && wanted.hostPort === wanted.port) return wanted;
    return this.#published.add(wanted);
  }

  /** One of the next ports is easier to remember than any free one. */
  async #publishNear({ hostPort, port }: Publication): Promise<Publication> {
    for (let next = hostPort + 1; next <= Math.min(hostPort + NEAR_PORTS, 65535); next++) {
      const published = await this.#published.add({ hostPort: next, port }).catch(tolerate("invalid_config"));
      if (published) return published;
    }
    return this.#published.add({ hostPort: 0, port });
  }

  async #forward(forward: Forward): Promise<Forward> {
    const { port, host, hostPort } = forward;
    const refusal = (fault: string) =>
      new PosternError(
        "invalid_config",
        `port ${port} inside ${fault}: use another, as in --forward ${(port % 55535) + 10000}:${host.includes(":") ? `[${host}]` : host}:${hostPort}`,
      );
    if (this.#published.list().some((published) => published.port === port)) throw refusal("is published");
    this.#forwards.add(forward);
    try {
      // A sandbox that is still starting gets it with the others.
      const link = this.#context.link();
      if (link) await this.#forwards.lendTo(link);
      return forward;
    } catch (error) {
      this.#forwards.remove(port);
      throw /EADDRINUSE/.test(messageOf(error)) ? refusal("is in use") : error;
    }
  }
}

function notFound(fault: string, known: number[]): PosternError {
  const wayOut = known.length > 0 ? `name one of ${known.join(", ")}` : "it has none";
  return new PosternError("not_found", `${fault} by this run: ${wayOut}`);
}

/** `postern port`: publishes or forwards a port of a live run, takes one back, or with neither lists them. */
export async function changePorts(
  name: string,
  { publish, forward, remove }: { publish?: string | undefined; forward?: string; remove?: boolean },
  notice: Notice,
): Promise<Ports> {
  if (publish !== undefined && forward !== undefined) {
    throw new PosternError("invalid_request", "give a port to publish or --forward, one at a time");
  }
  if (remove && (publish ?? forward) === undefined) {
    throw new PosternError("invalid_request", "--remove needs a port: name the one on this machine");
  }
  const add = publish === undefined ? undefined : parsePublication(publish, "the port");
  const lent = forward === undefined ? undefined : parseForward(forward);
  const request: PortRequest = remove ? { remove: add?.hostPort, removeForward: lent?.port } : { add, forward: lent };
  return ask<Ports>((await findRun(name, notice)).folder.socket, { op: "port", ...request });
}
