import { readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { expect, test } from "vitest";
import { skipAll, testCleanup } from "../rig/suites.js";
import { furnishedSite, SERVER_ADDRESS, SITE_SERVER, serveOnEngine } from "../run/servers.js";
import { noCompose } from "./stack.js";
import { newUser } from "./written.js";

skipAll(noCompose());

test("a stack takes secrets from a variable, a dotenv file and a command, and writes none down", async () => {
  const cleanup = testCleanup();
  const folder = await furnishedSite(cleanup);
  const site = await serveOnEngine(cleanup, SITE_SERVER, folder);
  const at = `${SERVER_ADDRESS}:${site.securePort}`;
  const user = await newUser(cleanup, { ".env": "SHOP=real-of-dotenv\n" });
  const config = join(user.dir, "config.json");
  const secrets = { MINTED: { hosts: [at], command: "echo real-of-$(echo command)" } };
  writeFileSync(config, JSON.stringify({ proxy: { secrets } }));
  const flags = [
    "--config",
    config,
    "--ca",
    join(folder, "cert.pem"),
    "--secret",
    `SHOP@${at}`,
    "--secret",
    `OWN@${at}`,
  ];
  const script = `cat .env; env; curl -sS -H "X-All: $SHOP $OWN $MINTED" https://${at}/echo`;
  const stack = await user.stack([...flags, "--", "sh", "-c", script]);
  writeFileSync(join(stack.folder, "compose.override.yaml"), "services: { egress: { network_mode: host } }\n");

  const { exitCode, all } = await stack.start({ OWN: "real-of-variable" });
  expect(exitCode, all).toBe(0);
  expect(all).toContain('"x-all":"[redacted] [redacted] [redacted]"');
  expect(site.requests[0].headers["x-all"]).toBe("real-of-dotenv real-of-variable real-of-command");
  expect(all + readFileSync(join(stack.folder, "compose.yaml"), "utf8")).not.toContain("real-of-");
}, 180_000);
