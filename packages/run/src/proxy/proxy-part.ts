import { once } from "node:events";
import { chmodSync, mkdirSync } from "node:fs";
import type { Socket } from "node:net";
import { join } from "node:path";
import { type EgressProxy, socketServer, writeOffer } from "@postern/egress";
import type { GuestLink } from "@postern/host";
import { codeOf, debugFailure, EGRESS_SOCKET, messageOf, PosternError, PROXY_SERVICE, quote } from "@postern/protocol";
import { SECTIONS } from "@postern/settings";
import { BACKLOG, socketAddress } from "@postern/system";
import { parseForwards } from "../ports/mappings.ts";
import type { RunFolder } from "../runs/run-folder.ts";
import type { PartStatus, Ran, RunContext, RunPart } from "../runs/run-part.ts";
import { serveProxyRequests } from "./proxy-requests.ts";
import type { RunProxy } from "./run-proxy.ts";

/** A new setting of the network counts as the proxy's, unless it is named here. */
const PROXY_SETTINGS = Object.keys(SECTIONS["The network"] ?? {}).filter(
  (name) => !["publish", "forward", "sshAgent"].includes(name),
);

/** Whether anything that the user gave is for the proxy. If so it is read at once, before a sandbox could change it. */
function mentionsProxy({ given, profiles, profile = "" }: RunContext["plan"]): boolean {
  return (
    given.some(({ name }) => name === "agent" || PROXY_SETTINGS.includes(name)) ||
    Boolean(profiles[profile]?.allow?.length)
  );
}

/** The proxy's code is large, and most runs that allow nothing make no connection. */
const loadProxy = async (context: RunContext): Promise<RunProxy> =>
  (await import("./run-proxy.ts")).makeRunProxy(context);

/** A run's way out: a socket in its folder, and the proxy that serves it in this process. */
class ProxyPart implements RunPart {
  readonly #context: RunContext;
  readonly #server = socketServer((socket) => this.#accept(socket));
  /** The proxy, if the user's settings made it be loaded before the run. */
  readonly #planned: RunProxy | undefined;
  #loading: Promise<RunProxy> | undefined;
  #folder = "";
  #saidFailure = false;

  constructor(context: RunContext, planned: RunProxy | undefined) {
    this.#context = context;
    this.#planned = planned;
    this.#loading = planned && Promise.resolve(planned);
    serveProxyRequests(context.control, () => this.#proxy());
  }

  async prepare({ egress }: RunFolder) {
    this.#folder = egress;
    await this.#offer(this.#planned);
    await this.#listen(join(egress, EGRESS_SOCKET));
    const { env, profiles } = this.#context.plan;
    // The proxy has the profile's rules among the others, so the sandbox needs no pass.
    const withoutRules = Object.entries(profiles).map(([name, profile]) => [name, { ...profile, allow: undefined }]);
    return { egress, env: { ...this.#planned?.variables, ...env }, profiles: Object.fromEntries(withoutRules) };
  }

  async equip(link: GuestLink): Promise<void> {
    const { forward, runner } = this.#context.plan;
    // A program would look for a registry on the user's localhost inside, past the proxy. So the way there is put there.
    const taken = parseForwards(forward).map(({ port }) => port);
    const ports = [...(this.#planned?.onLocalhost ?? [])]
      .filter(([port]) => runner !== "local" && !taken.includes(port))
      .map(([port, authority]) => ({ port, service: `${PROXY_SERVICE} ${authority}` }));
    if (ports.length > 0) await link.lend({ ports });
  }

  async status(): Promise<PartStatus> {
    return (await this.#loaded())?.status() ?? {};
  }

  async stop(): Promise<void> {
    this.#server.close();
    await (await this.#loaded())?.stop();
  }

  async summary(ran?: Ran): Promise<string[]> {
    return (ran && (await this.#loaded())?.summary(ran)) ?? [];
  }

  /** Any run may be given rules later, and its command learns where its authorities are when it starts. */
  async #offer(loaded: RunProxy | undefined): Promise<void> {
    mkdirSync(this.#folder, { recursive: true });
    chmodSync(this.#folder, 0o755);
    if (loaded) await loaded.proxy.offerIn(this.#folder, true);
    else writeOffer(this.#folder, { certificates: [], variables: {} });
  }

  /** Any user may connect, as the sandbox's has to. The run's folder keeps the machine's other users out. */
  async #listen(socket: string): Promise<void> {
    const server = this.#server;
    server.listen({ path: socketAddress(socket, server), backlog: BACKLOG, readableAll: true, writableAll: true });
    await once(server, "listening").catch((error) => {
      const message = `the proxy's socket ${quote(socket)} cannot be made (${codeOf(error)}): set XDG_STATE_HOME to a folder on a local disk`;
      throw new PosternError("invalid_config", message);
    });
    server.on("error", async (error) => (await this.#loaded())?.proxy.failedToAccept(error));
    this.#planned?.logListening(socket);
  }

  #accept(socket: Socket): void {
    this.#proxy().then(
      (proxy) => proxy.accept(socket),
      (error) => {
        socket.destroy();
        if (!this.#saidFailure) this.#context.notice(`nothing gets out: ${messageOf(error)}`);
        this.#saidFailure = true;
      },
    );
  }

  async #proxy(): Promise<EgressProxy> {
    this.#loading ??= loadProxy(this.#context).then((loaded) => this.#offer(loaded).then(() => loaded));
    return (await this.#loading).proxy;
  }

  /** Whoever asked for a proxy that could not be made has been told why. */
  async #loaded(): Promise<RunProxy | undefined> {
    return this.#loading?.catch(debugFailure("make the proxy"));
  }
}

export async function proxyPart(context: RunContext): Promise<RunPart | undefined> {
  const planned = mentionsProxy(context.plan) ? await loadProxy(context) : undefined;
  if (planned?.opensAnything || context.plan.runner !== "local") return new ProxyPart(context, planned);
  await planned?.stop();
  serveProxyRequests(context.control, () => {
    throw new PosternError("unsupported", "it has no proxy, since the local runner has this machine's whole network");
  });
  return undefined;
}
