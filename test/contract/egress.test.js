import { chmodSync, chownSync, statSync } from "node:fs";
import { join } from "node:path";
import { afterAll, beforeAll, expect, test } from "vitest";
import { noDocker, unless } from "../rig/engines.js";
import { postern } from "../rig/programs.js";
import { Cleanup, isRoot, scratch, until } from "../rig/scratch.js";
import { newSite, onEveryPlatform, testCleanup } from "../rig/suites.js";
import { filesHolding, KEY, NO_KEYS_OR_PROXIES } from "../run/project.js";
import { furnishedSite, SERVER_ADDRESS, SITE_SERVER, serveHere } from "../run/servers.js";

const cleanup = new Cleanup();
/** Filled in before any platform's watcher starts. */
const flags = [];
let folder;
let server;

beforeAll(async () => {
  folder = scratch(cleanup);
  // The proxy is root's, and on one platform the watcher is another user.
  chmodSync(folder, 0o777);
  flags.push("--egress", folder);
  server = await serveHere(cleanup, SITE_SERVER, await furnishedSite(cleanup));
});
afterAll(() => cleanup.run());

async function startProxy(place = folder) {
  const args = [
    "egress",
    "--socket",
    join(place, "egress.sock"),
    "--allow",
    server.at,
    "--allow",
    "site.test",
    "--route",
    `openai=${server.url}`,
  ];
  const child = postern(args, { env: { ...NO_KEYS_OR_PROXIES, OPENAI_API_KEY: KEY } });
  const stop = () => (child.kill() ? child : undefined);
  let listening = false;
  child.stdout.once("data", () => {
    listening = true;
  });
  testCleanup().add(stop);
  await until(() => listening, "a listening proxy");
  return { stop };
}

// An image has one of the two.
const GET = 'get() { if command -v curl >/dev/null; then curl -fsS "$1"; else wget -qO- "$1"; fi; }';

test("a sandbox of another user than the proxy's gets through a socket that is shared with nobody", async ({
  skip,
}) => {
  const reason = noDocker() ?? unless(isRoot, "only root can serve another user's work tree");
  skip(Boolean(reason), reason);
  const [site, place] = [await newSite("docker"), scratch(testCleanup())];
  chownSync(site.workspace, 4321, 4321);
  await startProxy(place);
  await site.start(["--egress", place]);
  expect(statSync(join(place, "egress.sock"))).toMatchObject({ uid: 0, mode: 0o140600 });
  const ran = await site.sh(`${GET}; id -u; get $http_proxy/openai/v1/models/hello.txt`);
  expect(ran).toMatchObject({ exitCode: 0, stdout: "4321\nhello\n" });
});

onEveryPlatform(
  "the relay",
  (site, platform) => {
    const get = (url) => site().sh(`${GET}; get "${url}"`);

    test("is listening when the command starts, and carries an allowed request", async () => {
      await startProxy();
      expect(await get(`${server.url}/hello.txt`)).toMatchObject({ exitCode: 0, stdout: "hello\n" });
    });

    test("gives an allowed name an address on loopback, and any other none", async ({ skip }) => {
      skip(!platform.isolated, "the local runner has this machine's names");
      await startProxy();
      const lookUp = platform.hasNode ? `node -e 'dns.promises.lookup(process.argv[1]).then(console.log)'` : "nslookup";
      expect((await site().sh(`${lookUp} site.test`)).stdout).toContain("127.64.0.1");
      expect((await site().sh(`${lookUp} other.test 2>&1`)).stdout).toMatch(/ENOTFOUND|NXDOMAIN/);
    });

    test("carries a refusal", async () => {
      const proxy = await startProxy();
      const refused = `${SERVER_ADDRESS}:${server.securePort}`;
      expect((await get(`http://${refused}/`)).stderr).toContain("403");
      expect((await proxy.stop()).stderr).toContain(`allow it with --allow ${refused}`);
    });

    test("reaches a route, whose key comes to no file of the watcher's", async () => {
      await startProxy();
      const ran = await get(`$http_proxy/openai/v1/models/${platform.name}/echo`);
      expect(JSON.parse(ran.stdout).authorization).toBe("Bearer [redacted]");
      const sent = () =>
        server.requests.find(({ url }) => url === `/v1/models/${platform.name}/echo`)?.headers.authorization;
      await expect.poll(sent).toBe(`Bearer ${KEY}`);
      expect(await filesHolding(KEY, site().mailbox, site().state, site().root)).toEqual([]);
      expect(site().watcher.log).not.toContain(KEY);
    });

    test("fails a request while there is no proxy, and serves again once there is", async () => {
      expect((await get(`${server.url}/hello.txt`)).exitCode).not.toBe(0);
      await startProxy();
      expect((await get(`${server.url}/hello.txt`)).stdout).toBe("hello\n");
    });

    test("gives the sandbox only the socket, read-only", async ({ skip }) => {
      skip(!platform.isolated, "the local runner mounts nothing");
      skip(["kubernetes", "portable"].includes(platform.name), "the proxy is reached over the stream there");
      await startProxy();
      const ran = await site().sh("ls -A /run/memory; rm /run/memory/egress.sock");
      expect(ran).toMatchObject({ stdout: "egress.sock\n", stderr: expect.stringContaining("Read-only") });
    });
  },
  { flags },
);
