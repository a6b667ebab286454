import { mkdirSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { execa } from "execa";
import { docker, NODE_IMAGE } from "../rig/engines.js";
import { scratch, until } from "../rig/scratch.js";

/** On loopback, but not the address that a sandbox's no_proxy keeps to itself. */
export const SERVER_ADDRESS = "127.0.0.2";
export const SITE_SERVER = join(import.meta.dirname, "site-server.js");

async function follow(child, address) {
  const lines = [];
  let rest = "";
  child.stdout.setEncoding("utf8").on("data", (text) => {
    const parts = (rest + text).split("\n");
    rest = parts.pop();
    lines.push(...parts.map((line) => JSON.parse(line)));
  });
  await until(() => lines.length > 0, "a server's port");
  const ports = lines.shift();
  const at = `${await address()}:${ports.port}`;
  return { ...ports, at, url: `http://${at}`, requests: lines };
}

/** Runs a server script on this machine. It prints its port as JSON, and then what it is asked. */
export function serveHere(cleanup, script, folder, address = SERVER_ADDRESS) {
  const child = execa(process.execPath, [script, address, folder], { reject: false, buffer: false });
  cleanup.add(() => child.kill() && child);
  return follow(child, () => address);
}

/** The same in a container: on the loopback of the engine's host, or on a network. */
export function serveOnEngine(cleanup, script, folder, { network = "host", env = {} } = {}) {
  const name = `postern-test-${crypto.randomUUID()}`;
  const mounts = ["--volume", `${script}:/server.mjs:ro`, "--volume", `${folder}:/site:ro`];
  const command = ["node", "/server.mjs", network === "host" ? SERVER_ADDRESS : "0.0.0.0", "/site"];
  const args = ["run", "--rm", "--name", name, "--network", network, ...mounts, NODE_IMAGE, ...command];
  const child = execa("docker", args, { env, reject: false, buffer: false, stdin: "ignore" });
  cleanup.add(() => docker(["rm", "--force", name], env, { reject: false }).then(() => child));
  const addresses = "{{range .NetworkSettings.Networks}}{{.IPAddress}}{{end}}";
  return follow(child, () =>
    network === "host" ? SERVER_ADDRESS : docker(["inspect", "--format", addresses, name], env),
  );
}

/** Puts a package in a site's registry. */
export async function publish(cleanup, folder, manifest, files) {
  const source = scratch(cleanup);
  const whole = JSON.stringify({ version: "1.0.0", ...manifest });
  mkdirSync(join(source, "package"));
  for (const [name, text] of Object.entries({ "package.json": whole, ...files })) {
    writeFileSync(join(source, "package", name), text, { mode: 0o755 });
  }
  const stem = join(folder, manifest.name.replace(/^@|\//g, "_"));
  writeFileSync(`${stem}.json`, whole);
  await execa("tar", ["-czf", `${stem}.tgz`, "-C", source, "package"]);
}

/** A site's folder with hello.txt, the git repository repo.git, the npm package "greeting" and a certificate. */
export async function furnishedSite(cleanup, moreNames = "") {
  const folder = scratch(cleanup);
  const source = scratch(cleanup);
  const sh = (script, cwd) => execa("sh", ["-ec", script], { cwd, env: { SITE: folder, ADDRESS: SERVER_ADDRESS } });
  writeFileSync(join(folder, "hello.txt"), "hello\n");
  await publish(cleanup, folder, { name: "greeting" }, { "index.js": 'console.log("from npm")' });
  await sh(
    `git init -q && echo "from git" >file && git add file
    git -c user.name=test -c user.email=test@example.test -c commit.gpgsign=false commit -qm first
    git clone -q --bare . "$SITE/repo.git" && git -C "$SITE/repo.git" update-server-info
    openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -days 2 -subj /CN=site.test \\
      -addext "subjectAltName=IP:$ADDRESS${moreNames}" -keyout "$SITE/key.pem" -out "$SITE/cert.pem"`,
    source,
  );
  return folder;
}
