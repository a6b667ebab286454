// A web site for tests, run as `node site-server.js ADDRESS FOLDER`. It prints its ports, then a line for each request.
// It serves the folder's files, an npm registry of the tarballs in it, and /echo; over TLS too if it holds key.pem.
// The same lie beneath /v1/models/, which every model route lets a sandbox read.
import { once } from "node:events";
import { existsSync, readFileSync, statSync } from "node:fs";
import http from "node:http";
import https from "node:https";
import { join } from "node:path";

const [address, folder] = process.argv.slice(2);
const read = (name) =>
  statSync(join(folder, name), { throwIfNoEntry: false })?.isFile() ? readFileSync(join(folder, name)) : undefined;

function packument(name, host) {
  const file = name.replace(/^@|\//g, "_");
  const manifest = read(`${file}.json`);
  const version = manifest && { ...JSON.parse(manifest), dist: { tarball: `http://${host}/${file}.tgz` } };
  return version && JSON.stringify({ name, "dist-tags": { latest: "1.0.0" }, versions: { "1.0.0": version } });
}

function serve({ url, headers }, reply) {
  console.log(JSON.stringify({ url, headers }));
  const path = decodeURIComponent(new URL(url, "http://site").pathname).replace(/^\/(v1\/models\/)?/, "");
  const body = path.endsWith("echo") ? JSON.stringify(headers) : (read(path) ?? packument(path, headers.host));
  reply.writeHead(body === undefined ? 404 : 200).end(body);
}

async function listen(server) {
  await once(server.listen(0, address), "listening");
  return server.address().port;
}

const secure =
  existsSync(join(folder, "key.pem")) && https.createServer({ key: read("key.pem"), cert: read("cert.pem") }, serve);
console.log(
  JSON.stringify({ port: await listen(http.createServer(serve)), securePort: secure && (await listen(secure)) }),
);
