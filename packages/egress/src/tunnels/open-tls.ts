import { once } from "node:events";
import type { Socket } from "node:net";
import { type SecureContext, TLSSocket } from "node:tls";
import { codeOf, debugFailure, within } from "@postern/protocol";
import { Denial } from "../policy/denial.ts";

/** The last is spoken only to say that it is not. */
const PROTOCOLS = ["http/1.1", "http/1.0", "h2"];
const GRPC_UNIMPLEMENTED = 12;

const whyOpened = (host: string) =>
  `the proxy opens TLS to ${host}, which has a secret or a rule with a method or path`;

export const onlyHttp1 = (host: string) =>
  new Denial(
    "unknown_protocol",
    `${whyOpened(host)}, and there speaks only HTTP/1.1: for HTTP/2 or gRPC, allow the whole host and bind no secret to it`,
  );

/** Answers a client's TLS hello in the server's place. Rejects with a Denial that says why the client gave up. */
export async function openTls(
  client: Socket,
  host: string,
  identity: SecureContext,
  timeoutMs: number,
): Promise<TLSSocket> {
  const opened = new TLSSocket(client, { isServer: true, secureContext: identity, ALPNProtocols: PROTOCOLS });
  // Over TLS, a client that has ended its side has left.
  opened.allowHalfOpen = false;
  opened.on("error", debugFailure("TLS with a sandbox"));
  const handshake = new Promise((resolve, reject) => {
    opened.once("secure", resolve).once("error", reject).once("end", reject).once("close", reject);
  });
  try {
    await within(timeoutMs, handshake);
    return opened;
  } catch (error) {
    opened.destroy();
    if (codeOf(error) === "ERR_SSL_NO_APPLICATION_PROTOCOL") throw onlyHttp1(host);
    const message = `${whyOpened(host)}, and a program gave up on its certificate (${codeOf(error) ?? "it left"}): start that program again, or have it trust the file in $SSL_CERT_FILE`;
    throw new Denial("untrusted_proxy", message);
  }
}

/** Gives a client that speaks nothing else the refusal in HTTP/2, where it shows its user the words. */
export async function denyInHttp2(opened: TLSSocket, { status, message }: Denial, timeoutMs: number): Promise<void> {
  const report = debugFailure("HTTP/2 with a sandbox");
  const text = `postern: ${message}`;
  // Only a TLS server clears this, and until then Node's HTTP/2 waits for a handshake that is over.
  Object.assign(opened, { secureConnecting: false });
  const session = process.getBuiltinModule("node:http2").performServerHandshake(opened);
  session.on("error", report).on("stream", (stream, { "content-type": type = "" }) => {
    stream.on("error", report).resume();
    if (stream.closed) return;
    if (type.startsWith("application/grpc")) {
      const headers = { "content-type": "application/grpc", "grpc-status": GRPC_UNIMPLEMENTED, "grpc-message": text };
      stream.respond(headers, { endStream: true });
    } else {
      stream.respond({ ":status": status, "content-type": "text/plain" });
      stream.end(`${text}\n`);
    }
    session.close();
  });
  await within(timeoutMs, once(session, "close")).catch(report);
  opened.destroy();
}
