// Git's own HTTP server behind a password, run as `node git-server.js ADDRESS FOLDER`. It serves the repositories in the
// folder to the USER:PASSWORD in FOLDER/credential, over TLS if there is a FOLDER/cert.pem. It prints its port, then a
// line for each request.
import { spawn } from "node:child_process";
import { once } from "node:events";
import { existsSync, readFileSync } from "node:fs";
import http from "node:http";
import https from "node:https";
import { join } from "node:path";
import { buffer } from "node:stream/consumers";

const [address, folder] = process.argv.slice(2);

async function serve(request, reply) {
  const { url, method, headers } = request;
  const known = headers.authorization === `Basic ${readFileSync(join(folder, "credential"), "base64")}`;
  console.log(JSON.stringify({ url, known }));
  if (!known) return reply.writeHead(401, { "WWW-Authenticate": "Basic" }).end();
  const [PATH_INFO, QUERY_STRING] = url.split("?");
  // As GitHub does at a URL without .git.
  if (!headers["user-agent"]?.startsWith("git/")) return reply.writeHead(404).end();
  // As GitLab does.
  const [, name] = PATH_INFO.split("/");
  if (existsSync(join(folder, `${name}.git`))) {
    return reply.writeHead(301, { Location: url.replace(name, `${name}.git`) }).end();
  }
  const env = {
    PATH: process.env.PATH,
    GIT_PROJECT_ROOT: folder,
    GIT_HTTP_EXPORT_ALL: "1",
    REMOTE_USER: "me",
    REQUEST_METHOD: method,
    PATH_INFO,
    QUERY_STRING,
    CONTENT_TYPE: headers["content-type"],
    HTTP_CONTENT_ENCODING: headers["content-encoding"],
    GIT_PROTOCOL: headers["git-protocol"],
  };
  const backend = spawn("git", ["http-backend"], { env, stdio: ["pipe", "pipe", "ignore"] });
  request.pipe(backend.stdin.on("error", () => {}));
  const output = await buffer(backend.stdout);
  const end = output.indexOf("\r\n\r\n");
  const lines = output.toString("latin1", 0, end).split("\r\n");
  const { Status = "200", ...head } = Object.fromEntries(lines.map((line) => line.split(": ")));
  const body = output.subarray(end + 4);
  reply.writeHead(Number.parseInt(Status, 10), { ...head, "Content-Length": body.length }).end(body);
}

const [key, cert] = ["key.pem", "cert.pem"].map((name) => join(folder, name));
const server = existsSync(cert)
  ? https.createServer({ key: readFileSync(key), cert: readFileSync(cert) }, serve)
  : http.createServer(serve);
await once(server.listen(0, address), "listening");
console.log(JSON.stringify({ port: server.address().port }));
