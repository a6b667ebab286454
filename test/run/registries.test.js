import { writeFileSync } from "node:fs";
import { join } from "node:path";
import { describe, expect, test } from "vitest";
import { certificate } from "../../packages/egress/test/rig.js";
import { noDocker } from "../rig/engines.js";
import { skipAll, testCleanup } from "../rig/suites.js";
import { KEY, Project } from "./project.js";
import { furnishedSite, SITE_SERVER, serveHere } from "./servers.js";

describe("the user's login", () => {
  skipAll(noDocker());

  test("for npm goes to a registry behind TLS, which the sandbox can read and not publish to", async () => {
    const cleanup = testCleanup();
    const [folder, project, identity] = [await furnishedSite(cleanup), new Project(cleanup), certificate()];
    for (const part of ["key", "cert"]) writeFileSync(join(folder, `${part}.pem`), identity[part]);
    const site = await serveHere(cleanup, SITE_SERVER, folder, "127.0.0.1");
    const at = `localhost:${site.securePort}`;
    const npmrc = project.write("../npmrc", `registry=https://${at}/\n//${at}/:_authToken=${KEY}\n`);
    project.write("package.json", '{"name":"mine","version":"1.0.0"}');
    const script = `env; npm view greeting version; npm publish --//${at}/:_authToken=own`;
    const env = { NPM_CONFIG_USERCONFIG: npmrc, NPM_CONFIG_REGISTRY: "", npm_execpath: "npm" };
    const ran = await project.sh(script, ["--allow", "@npm", "--ca", identity.caFile], { env });
    expect(ran.stdout, ran.stderr).toContain("\n1.0.0");
    expect(ran.stderr).toMatch(/403 Forbidden - PUT/);
    expect(ran.stdout + ran.stderr).not.toContain(KEY);
    expect(site.requests.find(({ url }) => url === "/greeting").headers.authorization).toBe(`Bearer ${KEY}`);
  });
});
