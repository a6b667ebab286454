import { readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { expect, test } from "vitest";
import { skipAll, testCleanup } from "../rig/suites.js";
import { KEY } from "../run/project.js";
import { furnishedSite, SITE_SERVER, serveOnEngine } from "../run/servers.js";
import { noCompose } from "./stack.js";
import { newUser } from "./written.js";

skipAll(noCompose());

test("a stack's proxy adds the user's npm login, which is in neither the stack's file nor the sandbox", async () => {
  const user = await newUser(testCleanup());
  const npmrc = join(user.dir, "npmrc");
  const settle = (at) => writeFileSync(npmrc, `registry=http://${at}/\n//${at}/:_authToken=\${MY_TOKEN}\n`);
  settle("later.test");
  const env = { NPM_CONFIG_USERCONFIG: npmrc, NPM_CONFIG_REGISTRY: "", npm_execpath: "npm", MY_TOKEN: KEY };
  const script = 'env; curl -s "$npm_config_registry"echo; curl -sX PUT "$npm_config_registry"mine';
  const stack = await user.stack(["--allow", "@npm", "--", "sh", "-c", script], { env });
  expect(readFileSync(join(stack.folder, "compose.yaml"), "utf8")).not.toContain(KEY);
  await stack.compose("up", "--no-start");
  const network = (await stack.inspect("egress")).HostConfig.NetworkMode;
  const site = await serveOnEngine(testCleanup(), SITE_SERVER, await furnishedSite(testCleanup()), { network });
  settle(site.at);

  const { all } = await stack.start(env);
  expect(all).toContain('"authorization":"Bearer [redacted]"');
  expect(all).toContain(`PUT ${site.at}/mine is not on the allowlist`);
  expect(all).not.toContain(KEY);
  expect(site.requests).toMatchObject([{ url: "/echo", headers: { authorization: `Bearer ${KEY}` } }]);
}, 180_000);
