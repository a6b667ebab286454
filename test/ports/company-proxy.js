import { createServer } from "node:http";
import { connect, isIP } from "node:net";
import { execa } from "execa";
import { listening } from "./sockets.js";

/**
 * An upstream proxy in this process that knows a few names, so that a run can reach a test's servers by name on any
 * engine. `ports` maps NAME:PORT to a port on this machine's loopback. Gives the flags, and what it was asked for.
 */
export async function companyProxy(cleanup, ports) {
  const asked = [];
  const server = createServer().on("connect", ({ url }, client) => {
    asked.push(url);
    if (!ports[url]) return client.end("HTTP/1.1 502 Unknown\r\n\r\n");
    const upstream = connect({ port: ports[url], host: "127.0.0.1", allowHalfOpen: true });
    client.write("HTTP/1.1 200 OK\r\n\r\n");
    client.pipe(upstream.on("error", () => client.destroy())).pipe(client);
    client.on("close", () => upstream.destroy());
  });
  const url = `http://127.0.0.1:${await listening(cleanup, server)}`;
  return { flags: ["--upstream-proxy", url], asked };
}

/** Replaces the certificate in a site's folder by one for `name`, signed by the authority in its ca.pem. */
export const certify = (folder, name) =>
  execa({ cwd: folder, env: { NAME: name, KIND: isIP(name) ? "IP" : "DNS" } })("sh", [
    "-ec",
    `new="openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -days 2"
    $new -subj /CN=Company -addext keyUsage=critical,keyCertSign -keyout ca-key.pem -out ca.pem
    $new -subj "/CN=$NAME" -CA ca.pem -CAkey ca-key.pem -addext "subjectAltName=$KIND:$NAME" \\
      -addext basicConstraints=CA:FALSE -keyout key.pem -out cert.pem`,
  ]);
