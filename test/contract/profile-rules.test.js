import { chmodSync, existsSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { afterAll, beforeAll, expect, test } from "vitest";
import { postern } from "../rig/programs.js";
import { Cleanup, scratch, until } from "../rig/scratch.js";
import { onEveryPlatform, testCleanup } from "../rig/suites.js";
import { NO_KEYS_OR_PROXIES } from "../run/project.js";
import { SITE_SERVER, serveHere } from "../run/servers.js";

const cleanup = new Cleanup();
/** Filled in before any platform's watcher starts. */
const flags = [];
const config = { profiles: { shut: { allow: ["other.test"] } } };
let socket;
let server;
let configFile;

beforeAll(async () => {
  const [folder, files] = [scratch(cleanup), scratch(cleanup)];
  // The proxy is root's, and on one platform the watcher is another user.
  chmodSync(folder, 0o777);
  flags.push("--egress", folder);
  socket = join(folder, "egress.sock");
  writeFileSync(join(files, "hello.txt"), "hello\n");
  server = await serveHere(cleanup, SITE_SERVER, files);
  config.profiles.open = { allow: [server.at] };
  configFile = join(files, "config.json");
  writeFileSync(configFile, JSON.stringify(config));
});
afterAll(() => cleanup.run());

onEveryPlatform(
  "a profile's own rules",
  (site) => {
    test("hold for its sandboxes and no others, through a proxy that they share", async () => {
      const args = ["egress", "--socket", socket, "--config", configFile, "--mailbox", site().mailbox];
      const proxy = postern(args, { env: NO_KEYS_OR_PROXIES });
      testCleanup().add(() => proxy.kill() && proxy);
      await until(() => existsSync(socket), "the proxy's socket");
      const script = `curl -fs ${server.url}/hello.txt || wget -qO- ${server.url}/hello.txt`;
      const printed = [];
      for (const profile of [["--profile", "open"], ["--profile", "shut"], []]) {
        printed.push((await site().launch([...profile, "--", "sh", "-c", script])).stdout);
      }
      expect(printed).toEqual(["hello\n", "", ""]);
      proxy.kill();
      expect((await proxy).stdout).toMatch(/"event":"allowed".*"sandbox":"\w+","profile":"open"/);
    });
  },
  { flags, config },
);
