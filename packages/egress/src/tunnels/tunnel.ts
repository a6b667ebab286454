import type { Socket } from "node:net";
import { debugFailure, quote } from "@postern/protocol";
import type { Context, HttpTunnel } from "../context.ts";
import type { Subject } from "../log/events.ts";
import { asDenial, Denial, denyConnection, hangUp } from "../policy/denial.ts";
import { isWebPort } from "../policy/rules.ts";
import { canonicalHost, isAddress, isProxyItself, parseAuthority, type Target } from "../policy/target.ts";
import { wayOf } from "../upstream/dialer.ts";
import { splice } from "../upstream/splice.ts";
import { type FirstBytes, readFirstMessage } from "./first-message.ts";
import { denyInHttp2, onlyHttp1, openTls } from "./open-tls.ts";

const ESTABLISHED = "HTTP/1.1 200 Connection established\r\n\r\n";
const TLS_ACCESS_DENIED = Buffer.from([21, 3, 3, 0, 2, 2, 49]);

/** Throws unless these first bytes may go to the target as they are. */
function checkFirstMessage({ message, taken }: FirstBytes, { host, port }: Target, webOnly: boolean): void {
  if (message.kind === "tls") {
    const { name } = message;
    if (name === undefined ? isAddress(host) : /^[!-~]+$/.test(name) && canonicalHost(name) === host) return;
    const named = name === undefined ? "no server" : quote(name);
    throw new Denial("name_mismatch", `a TLS hello in the tunnel to ${host} names ${named}`);
  }
  if (message.kind === "malformed")
    throw new Denial("bad_request", `a TLS hello in the tunnel to ${host} is malformed`);
  if (webOnly && (message.kind === "other" || taken.length > 0)) {
    throw new Denial("unknown_protocol", `a tunnel to port ${port} must start with TLS or HTTP/1`);
  }
}

/** Opens a tunnel to nowhere, and refuses the hello that comes through it. */
async function denyInTls(client: Socket, timeoutMs: number): Promise<void> {
  client.write(ESTABLISHED);
  await readFirstMessage(client, timeoutMs, false).catch(debugFailure("a refused tunnel"));
  hangUp(client, TLS_ACCESS_DENIED);
}

/** Answers a CONNECT. Resolves with a tunnel when the client goes on in HTTP that the caller must then serve. */
export async function serveConnect(
  context: Context,
  client: Socket,
  authority: string,
  isLooping: () => boolean,
): Promise<HttpTunnel | undefined> {
  const { dialer, limits } = context;
  const subject: Subject = { kind: "connect", ...context.asker };
  const gone = new AbortController();
  let upstream: Socket | undefined;
  const abandon = () => {
    gone.abort();
    upstream?.destroy();
  };
  let established = false;
  let logged = false;
  const logAllowed = () => {
    if (!logged) context.record(subject);
    logged = true;
  };

  client.once("close", abandon);
  try {
    const { host, port } = parseAuthority(authority) ?? {};
    if (!host || !port) throw new Denial("bad_request", "CONNECT needs HOST:PORT");
    const target = { host, port };
    if (isProxyItself(target)) {
      client.write(ESTABLISHED);
      return { target };
    }
    Object.assign(subject, target);
    const admitted = await dialer.admit(context.asker, { ...target, secure: port !== 80 });
    const course = { ...admitted, call: "unseen" as const };
    const mustRead = dialer.objection(course) || context.policy.credentialsFor(context.asker, target).length > 0;
    const identity = mustRead ? await context.authorities.identityOf(host) : undefined;
    // What follows is nearly always plain HTTP, which an upstream proxy would rather have without a tunnel.
    if (!identity && !(course.proxy && port === 80)) upstream = await dialer.tunnel(course, gone.signal);
    Object.assign(subject, wayOf(course, upstream));
    client.write(ESTABLISHED);
    established = true;

    // Away from the web's ports the server may speak first. Nothing goes the other way before it is checked.
    const serverMayStart = !identity && !isWebPort(port);
    const letGo = () => client.destroySoon();
    if (upstream && serverMayStart) {
      upstream.allowHalfOpen = true;
      upstream.once("data", logAllowed).once("close", letGo).pipe(client);
    }
    const first = await readFirstMessage(client, limits.headerTimeoutMs, serverMayStart).finally(() => {
      upstream?.off("data", logAllowed).off("close", letGo).unpipe(client);
    });
    if (first.message.kind === "http") {
      return { target, course: { ...course, origin: { ...target, secure: false } }, spare: upstream };
    }
    checkFirstMessage(first, target, Boolean(identity) || isWebPort(port));
    if (identity) {
      if (first.message.kind !== "tls" || client.destroyed) return void client.destroy();
      const opened = await openTls(client, host, identity, limits.headerTimeoutMs);
      if (opened.alpnProtocol === "h2") {
        const denial = onlyHttp1(host);
        context.record(subject, denial);
        return void (await denyInHttp2(opened, denial, limits.headerTimeoutMs));
      }
      return { target, course: { ...course, origin: { ...target, secure: true } }, opened };
    }
    upstream ??= await dialer.tunnel(course, gone.signal);
    logAllowed();
    client.off("close", abandon);
    if (first.taken.length > 0) upstream.write(first.taken);
    splice(client, upstream, limits.halfCloseTimeoutMs);
  } catch (error) {
    upstream?.destroy();
    const denial = asDenial(error);
    if (denial.event === "refused" || !gone.signal.aborted) context.record(subject, denial);
    else logAllowed();
    if (established) hangUp(client, denial.code === "name_mismatch" ? TLS_ACCESS_DENIED : "");
    else if (denial.event === "refused" && isLooping()) await denyInTls(client, limits.headerTimeoutMs);
    else denyConnection(client, denial);
  }
  return undefined;
}
