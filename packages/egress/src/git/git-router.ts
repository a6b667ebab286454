import type { IncomingMessage } from "node:http";
import { Readable } from "node:stream";
import { finished } from "node:stream/promises";
import { clip, debugFailure } from "@postern/protocol";
import type { Subject } from "../policy/decision.ts";
import { Denial } from "../policy/denial.ts";
import { redactText } from "../routes/redactor.ts";
import { RouteUpstream } from "../routes/route-upstream.ts";
import type { GitAccess, Route } from "../settings/settings.ts";
import type { Context } from "../upstream/context.ts";
import type { Dialer } from "../upstream/dialer.ts";
import { endToEnd } from "../upstream/headers.ts";
import { type Exchange, type Onward, relay } from "../upstream/relay.ts";
import { lossesOf } from "./fast-forward.ts";
import { parsePush, rejection } from "./push.ts";

export const GIT_PATH = "/.postern/git/";

/** Where on the proxy a sandbox finds a remote. */
export const gitPathOf = (url: string): string => GIT_PATH + url.replace(/^https?:\/\//, "");

const SMART_HTTP = /^(GET|POST) (.*)(\/info\/refs\?service=git-(?:upload|receive)-pack|\/git-(?:upload|receive)-pack)$/;
/** How much of a push is read before any of it goes on. Its commits come first, and have to fit. */
const HEAD_BYTES = 16 * 1024 * 1024;
const MAX_PUSHES = 8;

const withoutSuffix = (path: string): string => path.replace(/(\.git)?\/*$/, "");

/** The start of a body, and a stream of the whole. */
async function peek(request: IncomingMessage): Promise<{ head: Buffer; body: Readable }> {
  const chunks: Buffer[] = [];
  let bytes = 0;
  for await (const chunk of request.iterator({ destroyOnReturn: false })) {
    chunks.push(chunk);
    bytes += chunk.length;
    if (bytes >= HEAD_BYTES) break;
  }
  const head = Buffer.concat(chunks);
  async function* whole() {
    yield head;
    if (bytes >= HEAD_BYTES) yield* request;
  }
  return { head, body: Readable.from(whole(), { objectMode: false }).on("error", debugFailure("read a push")) };
}

/** Git would answer a 401 by asking for a password, inside, where none belongs, and follow a redirect without one. */
function checkAccepted(
  { statusCode = 0, headers: { location } }: IncomingMessage,
  { upstream, key = "" }: Route,
): undefined {
  const refusal = (fault: string) => new Denial("git_refused", `${upstream} ${fault} on the host, and start again`);
  if (statusCode === 401) throw refusal("does not accept the user's credential: renew it");
  if (Math.floor(statusCode / 100) !== 3 || !location || !URL.canParse(location, upstream)) return;
  const { origin, pathname } = new URL(redactText(location, key), upstream);
  const moved = clip(origin + pathname.replace(/\/info\/refs$/, ""), 300);
  throw refusal(`redirects to ${moved}: if the repository is there now, run git remote set-url`);
}

/** Serves git's four requests for the repository's own remotes, with the user's credential, and nothing else. */
export class GitRouter {
  readonly #upstreams = new Map<string, RouteUpstream>();
  readonly #force: boolean;
  #pushes = 0;

  constructor(dialer: Dialer, { remotes, force }: GitAccess = { remotes: [], force: false }) {
    this.#force = force;
    for (const { url, key } of remotes) {
      const route = { name: "git", upstream: url, header: "authorization", prefix: "Basic ", key };
      this.#upstreams.set(withoutSuffix(gitPathOf(url)), new RouteUpstream(dialer, route));
    }
  }

  async serve(context: Context, exchange: Exchange, path: string, subject: Subject): Promise<void> {
    const { request } = exchange;
    Object.assign(subject, { kind: "git", route: "git", path: subject.path?.slice(GIT_PATH.length) });
    const [, method, repository = "", rest = ""] = SMART_HTTP.exec(`${request.method} ${path}`) ?? [];
    if (method !== (rest.includes("?") ? "GET" : "POST") || exchange.websocket) {
      throw new Denial("git_refused", "--git-auth carries git's fetch and push, and no other request, such as LFS's");
    }
    const upstream = this.#upstreams.get(withoutSuffix(repository));
    if (!upstream) return this.#sendAway(exchange, path);
    Object.assign(subject, upstream.subject);
    const tap = (reply: IncomingMessage) => checkAccepted(reply, upstream.route);
    const send = (more: Partial<Onward> = {}) => {
      context.record(subject);
      const onward = { ...upstream.onward(rest, endToEnd(request)), tap, ...more };
      return relay(exchange, onward, context.limits.halfCloseTimeoutMs);
    };
    if (rest !== "/git-receive-pack" || this.#force) return send();
    if (request.headers["content-encoding"]) throw new Denial("bad_request", "a compressed push cannot be checked");
    if (this.#pushes >= MAX_PUSHES)
      throw new Denial("too_many_connections", `${MAX_PUSHES} pushes are under way: wait`);

    this.#pushes++;
    try {
      if (request.headers.expect) exchange.response.writeContinue();
      const { head, body } = await peek(request);
      const push = parsePush(head);
      const losses = await lossesOf(push, upstream, exchange.signal);
      if (losses.size === 0) return await send({ body });
      await finished(body.resume());
      const shown = (ref: string) => clip(Buffer.from(ref, "latin1").toString(), 100);
      const message = [...losses].map(([ref, reason]) => `${shown(ref)}: ${reason}`).join("; ");
      context.record(subject, new Denial("git_refused", message));
      exchange.response.setHeader("Content-Type", "application/x-git-receive-pack-result").end(rejection(push, losses));
    } finally {
      this.#pushes--;
    }
  }

  /**
   * Git rewrites URLs by their start, so `repo-two` arrives here along with `repo`. It is sent back to its own address,
   * where the allowlist decides, with no credential.
   */
  #sendAway({ request, response }: Exchange, path: string): void {
    const urls = [...this.#upstreams.values()].map(({ route }) => route.upstream);
    const near = request.method === "GET" && urls.find((url) => path.startsWith(gitPathOf(url)));
    if (!near)
      throw new Denial("git_refused", "--git-auth reaches the work tree's own remotes, and no other repository");
    response.writeHead(307, { Location: near + path.slice(gitPathOf(near).length) }).end();
  }
}
