import { readFileSync } from "node:fs";
import { join } from "node:path";
import { afterAll, beforeAll, describe, expect, test } from "vitest";
import { noDocker } from "../rig/engines.js";
import { Cleanup } from "../rig/scratch.js";
import { skipAll, testCleanup } from "../rig/suites.js";
import { KEY, Project } from "../run/project.js";
import { furnishedSite, SITE_SERVER, serveHere, serveOnEngine } from "../run/servers.js";
import { certify, companyProxy } from "./company-proxy.js";
import { startAgent } from "./ssh-agent.js";

const NO_PROXY_VARIABLES = "unset http_proxy https_proxy HTTP_PROXY HTTPS_PROXY NODE_USE_ENV_PROXY";
const newProject = () => new Project(testCleanup());

describe("a program that knows of no proxy", () => {
  const reason = noDocker();
  const cleanup = new Cleanup();
  let folder;
  let company;
  skipAll(reason);
  beforeAll(async () => {
    if (reason) return;
    folder = await furnishedSite(cleanup);
    await certify(folder, "site.test");
    const { port, securePort } = await serveHere(cleanup, SITE_SERVER, folder, "127.0.0.1");
    company = await companyProxy(cleanup, { "site.test:443": securePort, "site.test:8080": port });
  });
  afterAll(() => cleanup.run());

  test("reaches an allowed name on its allowed ports, and trusts the authority that --ca gives", async () => {
    const project = newProject();
    const log = join(project.dir, "decisions.jsonl");
    const script = `set -e; ${NO_PROXY_VARIABLES}
      curl -fsS https://SITE.test./hello.txt
      node -e 'fetch("https://site.test/hello.txt").then((reply) => reply.text()).then(console.log)'
      git clone -q https://site.test/repo.git && cat repo/file
      curl -s http://site.test:9000 || echo "port: $?"`;
    const flags = [...company.flags, "--allow", "site.test", "--ca", join(folder, "ca.pem"), "--egress-log", log];
    const ran = await project.sh(script, flags);
    expect(ran).toMatchObject({ exitCode: 0, stdout: "hello\nhello\n\nfrom git\nport: 7\n", stderr: "" });
    expect(readFileSync(log, "utf8")).toMatch(/"allowed".*"site\.test","port":443/);
  });

  test("finds no other name, which is reported and never goes outside", async () => {
    const script = `${NO_PROXY_VARIABLES}
      node -e 'dns.lookup("other.test", (error) => console.log(error.code))'
      curl -s https://site.test/hello.txt; echo "untrusted: $?"
      node -e 'dns.lookup("app.localhost", (error, address) => console.log(address))'`;
    const ran = await newProject().sh(script, [...company.flags, "--allow", "site.test"]);
    expect(ran.stdout).toBe("ENOTFOUND\nuntrusted: 60\n127.0.0.1\n");
    expect(ran.stderr).toContain("--allow other.test");
    expect(company.asked.join()).not.toContain("other.test");
  });

  test("is told why an address cannot be dialled", async () => {
    const { url } = await serveOnEngine(testCleanup(), SITE_SERVER, folder, { network: "bridge" });
    const ran = await newProject().sh(`${NO_PROXY_VARIABLES}; curl -s ${url}`);
    expect(ran).toMatchObject({ exitCode: 7, stderr: expect.stringMatching(/^postern: .*no route.*--allow.*\n$/) });
  });

  test("has a proxy that trusts the system's authorities when the host's Node does", async () => {
    const flags = [...company.flags, "--route", "openai=https://site.test"];
    const env = { OPENAI_API_KEY: KEY, SSL_CERT_FILE: join(folder, "ca.pem"), NODE_OPTIONS: "--use-openssl-ca" };
    const ran = await newProject().sh("curl -sS $http_proxy/openai/v1/models/hello.txt", flags, { env });
    expect(ran.stdout).toBe("hello\n");
  });
});

describe("ssh in a sandbox", () => {
  skipAll(noDocker());

  test("names the flags that it lacks, and has no agent", async () => {
    const { env } = await startAgent(testCleanup());
    const ran = await newProject().sh('echo "[$SSH_AUTH_SOCK]"; git ls-remote git@forge.test:a/b.git', [], { env });
    expect(ran).toMatchObject({ exitCode: 128, stdout: "[]\n" });
    expect(ran.stderr).toContain("run it with --allow forge.test:22 --ssh-agent");
  });

  test("has the user's agent with --ssh-agent, which is refused when there is none", async () => {
    const { env } = await startAgent(testCleanup());
    expect((await newProject().sh("ssh-add -l", ["--ssh-agent"], { env })).stdout).toContain("the-lent-key");
    const ran = await newProject().sh("true", ["--ssh-agent"], { env: { SSH_AUTH_SOCK: "" } });
    expect(ran).toMatchObject({ exitCode: 125, stderr: expect.stringContaining("SSH_AUTH_SOCK is not set") });
  });
});
