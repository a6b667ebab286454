// Usage: registry-server.js ADDRESS FOLDER. Serves the packages of FOLDER/package-lock.json, from FOLDER/SHA512.
// With FOLDER/cert.pem and key.pem it serves them over HTTPS too.
import { createReadStream, existsSync, readFileSync } from "node:fs";
import { createServer } from "node:http";
import { createServer as createSecureServer } from "node:https";
import { join } from "node:path";

const [address, folder] = process.argv.slice(2);
const locked = Object.entries(JSON.parse(readFileSync(join(folder, "package-lock.json"), "utf8")).packages);

function packument(name, origin) {
  const matching = locked.filter(
    ([path, entry]) => entry.integrity && (entry.name ?? path.split("node_modules/").at(-1)) === name,
  );
  const versions = matching.map(([, { version, integrity }]) => {
    const tarball = `${origin}/-/${Buffer.from(integrity.slice("sha512-".length), "base64").toString("hex")}.tgz`;
    return [version, { name, version, dist: { integrity, tarball } }];
  });
  return versions.length > 0 && { name, versions: Object.fromEntries(versions) };
}

function serve({ url, headers, socket }, reply) {
  const hash = /^\/-\/(\w+)\.tgz$/.exec(url)?.[1];
  if (!hash) {
    const found = packument(
      decodeURIComponent(url.slice(1)),
      `${socket.encrypted ? "https" : "http"}://${headers.host}`,
    );
    return reply.writeHead(found ? 200 : 404, { "content-type": "application/json" }).end(JSON.stringify(found || {}));
  }
  console.log(JSON.stringify({ hash }));
  createReadStream(join(folder, hash))
    .on("error", () => reply.writeHead(404).end())
    .pipe(reply);
}

const listen = (server) => new Promise((resolve) => server.listen(0, address, () => resolve(server.address().port)));
const pem = (name) => readFileSync(join(folder, `${name}.pem`));
const secure =
  existsSync(join(folder, "cert.pem")) && createSecureServer({ key: pem("key"), cert: pem("cert") }, serve);
console.log(JSON.stringify({ port: await listen(createServer(serve)), securePort: secure && (await listen(secure)) }));
