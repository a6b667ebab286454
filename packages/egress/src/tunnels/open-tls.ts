import type { Socket } from "node:net";
import { type SecureContext, TLSSocket } from "node:tls";
import { clip, codeOf, debugFailure } from "@postern/protocol";
import { Denial } from "../policy/denial.ts";
import { within } from "../upstream/lookups.ts";

const HTTP_1 = ["http/1.1", "http/1.0"];

/** Answers a client's TLS hello in the server's place. Rejects with a Denial that says why the client gave up. */
export async function openTls(
  client: Socket,
  host: string,
  identity: SecureContext,
  timeoutMs: number,
): Promise<Socket> {
  const why = `the proxy opens TLS to ${host}, which has a secret or a rule with a method or path`;
  let offered: string[] | undefined;
  const choose = ({ protocols }: { protocols: string[] }) => {
    const chosen = HTTP_1.find((protocol) => protocols.includes(protocol));
    if (!chosen) offered = protocols;
    return chosen;
  };
  const opened = new TLSSocket(client, { isServer: true, secureContext: identity, ALPNCallback: choose });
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
    if (offered) {
      const message = `${why}, and there speaks HTTP/1.1, not ${clip(offered.join(" or "), 40)}: for HTTP/2 or gRPC, allow the whole host and bind no secret to it`;
      throw new Denial("unknown_protocol", message);
    }
    const message = `${why}, and a program gave up on its certificate (${codeOf(error) ?? "it left"}): start that program again, or have it trust the file in $SSL_CERT_FILE`;
    throw new Denial("untrusted_proxy", message);
  }
}
