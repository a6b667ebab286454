import type { IncomingMessage } from "node:http";
import { Duplex, Readable, type Transform } from "node:stream";
import { finished } from "node:stream/promises";
import { clip, debugFailure } from "@postern/protocol";
import { carry } from "../calls/carry.ts";
import type { Passage } from "../calls/relay.ts";
import { RouteUpstream } from "../calls/routes.ts";
import type { Exchange } from "../context.ts";
import { Denial } from "../policy/denial.ts";
import { withoutQuery } from "../policy/target.ts";
import type { GitAccess } from "../settings/settings.ts";
import type { Dialer } from "../upstream/dialer.ts";
import { endToEnd } from "../upstream/headers.ts";
import { PUSH_REFS, readAdvertisement, refsOn } from "./ask-server.ts";
import { findForced } from "./fast-forward.ts";
import { parsePush, rejection, withNoThin } from "./push.ts";
import { FORCED, type PushRules, refAsText, refusalOf } from "./push-rules.ts";

export const GIT_PATH = "/.postern/git/";

/** Where on the proxy a sandbox finds a remote. */
export const gitPathOf = (url: string): string => GIT_PATH + url.replace(/^https?:\/\//, "");

const SMART_HTTP = /^(GET|POST) (.*)(\/info\/refs\?service=git-(?:upload|receive)-pack|\/git-(?:upload|receive)-pack)$/;
/** How much of a push is read before any of it goes on. Its list of refs has to fit. */
const HEAD_BYTES = 2 * 1024 * 1024;
const MAX_PUSHES = 8;

const withoutSuffix = (path: string): string => path.replace(/(\.git)?\/*$/, "");

/** The start of a body, and a way to read the body from any place in that start. */
async function peek(request: IncomingMessage) {
  const chunks: Buffer[] = [];
  let bytes = 0;
  for await (const chunk of request.iterator({ destroyOnReturn: false })) {
    chunks.push(chunk);
    bytes += chunk.length;
    if (bytes >= HEAD_BYTES) break;
  }
  const head = Buffer.concat(chunks);
  const rest = bytes >= HEAD_BYTES ? request.iterator({ destroyOnReturn: false }) : [];
  return { head, from: (at: number) => joined(head.subarray(at), rest) };
}

async function* joined(first: Buffer, rest: AsyncIterable<Buffer> | Buffer[]): AsyncIterable<Buffer> {
  yield first;
  yield* rest;
}

const askingForWholePacks = () =>
  Duplex.from(async function* (body: AsyncIterable<Buffer>) {
    yield withNoThin(await readAdvertisement(body));
  }) as Transform;

/** GitLab sends git from a repository's URL to the same with `.git`. */
class MovedToSuffix extends Error {}

interface Remote {
  /** As the sandbox knows it. */
  url: string;
  upstream: RouteUpstream;
  /** The refs that the server did not have before this run pushed them. */
  made: Set<string>;
}

/** Git would answer a 401 by asking for a password, inside, where none belongs, and follow a redirect without one. */
function checkAccepted(
  { statusCode = 0, headers: { location } }: IncomingMessage,
  { route: { upstream } }: RouteUpstream,
  method: string,
): undefined {
  const refusal = (fault: string) => new Denial("git_refused", `${upstream} ${fault} on the host, and start again`);
  if (statusCode === 401) throw refusal("does not accept the user's credential: renew it");
  if (Math.floor(statusCode / 100) !== 3 || location === undefined) return;
  const moved = withoutQuery(URL.parse(location, upstream)?.href ?? "").replace(/\/info\/refs$/, "");
  const mayFollow = method === "GET" && !upstream.endsWith(".git");
  if (mayFollow && moved === new URL(`${upstream}.git`).href) throw new MovedToSuffix();
  // The address is not shown, since it may echo the credential in any encoding.
  throw refusal("redirects elsewhere: see where with git ls-remote, correct the remote");
}

/** Serves git's four requests for the repository's own remotes, with the user's credential, and nothing else. */
export class GitRouter {
  readonly #remotes = new Map<string, Remote>();
  readonly #rules: PushRules;
  #pushes = 0;

  constructor(dialer: Dialer, { remotes, ...rules }: GitAccess = { remotes: [], force: false }) {
    this.#rules = rules;
    for (const { url, key } of remotes) {
      const route = { name: "git", upstream: url, header: "authorization", prefix: "Basic ", key };
      const upstream = new RouteUpstream(dialer, route);
      this.#remotes.set(withoutSuffix(gitPathOf(url)), { url, upstream, made: new Set() });
    }
  }

  get upstreams(): RouteUpstream[] {
    return [...this.#remotes.values()].map(({ upstream }) => upstream);
  }

  async serve(exchange: Exchange, path: string): Promise<void> {
    const { request, subject, dialer } = exchange;
    Object.assign(subject, { kind: "git", route: "git", path: withoutQuery(path.slice(GIT_PATH.length)) });
    const [, method, repository = "", rest = ""] = SMART_HTTP.exec(`${request.method} ${path}`) ?? [];
    if (method !== (rest.includes("?") ? "GET" : "POST") || exchange.websocket) {
      throw new Denial("git_refused", "--git-auth carries git's fetch and push, and no other request, such as LFS's");
    }
    const remote = this.#remotes.get(withoutSuffix(repository));
    if (!remote) return this.#sendAway(exchange, path);
    const { upstream } = remote;
    Object.assign(subject, upstream.subject);
    const tap = (reply: IncomingMessage) => {
      checkAccepted(reply, upstream, method);
      return rest === PUSH_REFS && !this.#rules.force ? askingForWholePacks() : undefined;
    };
    const passage = { ...upstream.passage(rest, endToEnd(request)), tap };
    if (rest === "/git-receive-pack") return this.#inTurn(() => this.#push(exchange, remote, passage));
    try {
      await carry(exchange, passage);
    } catch (error) {
      if (!(error instanceof MovedToSuffix)) throw error;
      remote.upstream = new RouteUpstream(dialer, { ...upstream.route, upstream: `${remote.url}.git` });
      await this.serve(exchange, path);
    }
  }

  async #inTurn(push: () => Promise<void>): Promise<void> {
    if (this.#pushes >= MAX_PUSHES)
      throw new Denial("too_many_connections", `${MAX_PUSHES} pushes are under way: wait`);
    this.#pushes++;
    await push().finally(() => this.#pushes--);
  }

  /** Sends a push on only if every ref in it may go where it is to. */
  async #push(exchange: Exchange, { upstream, made }: Remote, passage: Passage): Promise<void> {
    const { request, response, subject } = exchange;
    if (request.headers["content-encoding"]) throw new Denial("bad_request", "a compressed push cannot be checked");
    if (request.headers.expect) response.writeContinue();
    const body = await peek(request);
    const push = parsePush(body.head);
    // That a ref is new is only the client's word.
    const present = push.updates.some(({ from }) => !from) ? await refsOn(exchange, upstream) : undefined;
    const fresh = new Set(push.updates.flatMap(({ ref, from }) => (from || present?.has(ref) ? [] : ref)));
    const refused = new Map<string, string>();
    for (const update of push.updates) {
      const isNew = made.has(update.ref) || (!update.from && fresh.has(update.ref));
      const reason = refusalOf(update, isNew, this.#rules);
      if (reason) refused.set(update.ref, reason);
    }
    const finish = async (whole: AsyncIterable<Buffer>) => {
      if (refused.size === 0) {
        for (const ref of fresh) made.add(ref);
        return carry(exchange, { ...passage, body: Readable.from(whole).on("error", debugFailure("read a push")) });
      }
      await finished(Readable.from(whole).resume());
      const message = [...refused].map(([ref, reason]) => `${clip(refAsText(ref), 100)}: ${refAsText(reason)}`);
      exchange.record(subject, new Denial("git_refused", message.join("; ")));
      response.setHeader("Content-Type", "application/x-git-receive-pack-result").end(rejection(push, refused));
    };
    const moves = push.updates.flatMap(({ ref, from, to }) => (from && to ? { ref, from, to } : []));
    if (moves.length === 0 || refused.size > 0 || this.#rules.force) return finish(body.from(0));
    await findForced(exchange, upstream, moves, body.from(push.packAt), (forced, pack) => {
      for (const ref of forced) refused.set(ref, FORCED);
      return finish(joined(body.head.subarray(0, push.packAt), pack));
    });
  }

  /**
   * Git rewrites URLs by their start, so `repo-two` arrives here along with `repo`. It is sent back to its own address,
   * where the allowlist decides, with no credential.
   */
  #sendAway({ request, response }: Exchange, path: string): void {
    const urls = [...this.#remotes.values()].map(({ url }) => url);
    const near = request.method === "GET" && urls.find((url) => path.startsWith(gitPathOf(url)));
    if (!near)
      throw new Denial("git_refused", "--git-auth reaches the work tree's own remotes, and no other repository");
    response.writeHead(307, { Location: near + path.slice(gitPathOf(near).length) }).end();
  }
}
