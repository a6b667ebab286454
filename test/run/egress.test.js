import { copyFileSync, readFileSync } from "node:fs";
import { dirname, join } from "node:path";
import { execa } from "execa";
import { afterAll, beforeAll, describe, expect, test } from "vitest";
import {
  BUSYBOX_IMAGE,
  docker,
  importBusybox,
  noBusybox,
  noDocker,
  noPrivateEngine,
  privateEngine,
} from "../rig/engines.js";
import { Cleanup } from "../rig/scratch.js";
import { skipAll, testCleanup } from "../rig/suites.js";
import { filesHolding, KEY, Project } from "./project.js";
import { furnishedSite, SERVER_ADDRESS, SITE_SERVER, serveHere } from "./servers.js";

const newProject = () => new Project(testCleanup());
const lastHeaders = (site, path) => site.requests.findLast(({ url }) => url.endsWith(path))?.headers;

describe("the way out of postern run's sandbox", () => {
  const reason = noDocker();
  const cleanup = new Cleanup();
  let folder;
  let site;
  let secureAt;
  skipAll(reason);
  beforeAll(async () => {
    if (reason) return;
    folder = await furnishedSite(cleanup);
    site = await serveHere(cleanup, SITE_SERVER, folder);
    secureAt = `${SERVER_ADDRESS}:${site.securePort}`;
  });
  afterAll(() => cleanup.run());

  test("carries curl, git and npm unaided", async () => {
    const project = newProject();
    copyFileSync(join(folder, "cert.pem"), join(project.work, "ca.pem"));
    const script = `set -e
      curl -fsS ${site.url}/hello.txt
      curl -fsS --cacert ca.pem https://${secureAt}/hello.txt
      GIT_SSL_CAINFO=/work/ca.pem git clone -q https://${secureAt}/repo.git && cat repo/file
      npm install --silent --no-audit --no-update-notifier --registry ${site.url} greeting && node -r greeting -e 0`;
    const ran = await project.sh(script, ["--allow", site.at, "--allow", secureAt]);
    expect(ran).toMatchObject({ exitCode: 0, stdout: "hello\nhello\nfrom git\nfrom npm\n", stderr: "" });
  });

  test("names each refused host once at the end, with the flag that allows it, and logs every decision", async () => {
    const project = newProject();
    const log = join(project.dir, "decisions.jsonl");
    const urls = [
      `https://${secureAt}/`,
      `https://${secureAt}/`,
      `${site.url}/hello.txt`,
      `http://localhost.test:${site.port}/`,
    ];
    const script = `for url in ${urls.join(" ")}; do curl -fs $url; done; exit 3`;
    const ran = await project.sh(script, ["--allow", site.at, "--egress-log", log]);
    expect(ran).toMatchObject({ exitCode: 3, stdout: "hello\n" });
    expect(ran.stderr.split("\n")).toEqual([
      `postern: refused ${SERVER_ADDRESS} (2 times): allow it with --allow ${secureAt}`,
      `postern: refused localhost.test: allow it with --allow localhost.test:${site.port}; for a server in the sandbox, start with --add-host localhost.test`,
      "",
    ]);
    const events = readFileSync(log, "utf8")
      .trim()
      .split("\n")
      .map((line) => JSON.parse(line).event);
    expect(events).toEqual(["listening", "refused", "refused", "allowed", "refused"]);
  });

  test("resolves names as this machine does, and refuses one that leads to loopback", async () => {
    const url = `http://localhost:${site.port}/`;
    const ran = await newProject().sh(`no_proxy= NO_PROXY= curl -sS -D - ${url}`, [
      "--allow",
      `localhost:${site.port}`,
    ]);
    expect(ran.stdout).toMatch(/postern-reason: private_address/i);
  });

  test("opens no route while nothing is allowed, whatever keys the user has", async () => {
    const ran = await newProject().sh("curl -s $http_proxy/openai/v1/models", [], { env: { OPENAI_API_KEY: KEY } });
    expect(ran.stdout).toContain("open one with --route");
  });

  test("needs no usable upstream proxy until something connects, and then says once what is wrong", async () => {
    const env = { https_proxy: "socks5://proxy.test:1080" };
    expect(await newProject().sh("true", [], { env })).toMatchObject({ exitCode: 0, stderr: "" });
    const ran = await newProject().sh("for n in 1 2; do curl -s http://a.test/; done; exit 3", [], { env });
    expect(ran.exitCode).toBe(3);
    expect(ran.stderr).toMatch(/^postern: nothing gets out: https_proxy .*SOCKS is not supported\n$/);
  });

  test("opens only the routes that were named", async () => {
    const env = { ANTHROPIC_API_KEY: KEY, OPENAI_API_KEY: KEY };
    const ran = await newProject().sh("curl -s $http_proxy/nothing/echo", ["--route", `openai=${site.url}`], { env });
    expect(ran.stdout).toMatch(/use one of openai"/);
  });

  test("adds the key on a route, and keeps it out of every container, file and log", async () => {
    const project = newProject();
    const log = join(project.dir, "decisions.jsonl");
    const script = `curl -fsS -H "x-api-key: mine" $http_proxy/anthropic/v1/models/echo
      env; cat /proc/[0-9]*/environ /proc/[0-9]*/cmdline 2>/dev/null; ls /run/memory; echo looked; cat`;
    const flags = ["--route", `anthropic=${site.url}`, "--egress-log", log];
    const running = project.sh(script, flags, { stdin: "pipe", env: { ANTHROPIC_API_KEY: KEY } });
    await running.printed("looked");
    await expect.poll(() => lastHeaders(site, "/v1/models/echo")?.["x-api-key"]).toBe(KEY);

    const containers = await project.containers();
    expect(containers).toHaveLength(1);
    expect(JSON.stringify(containers)).not.toContain(KEY);
    // The mailbox is there now, and the search does see into it.
    expect(await filesHolding("[redacted]", join(project.state, "postern/runs"))).not.toEqual([]);
    expect(await filesHolding(KEY, project.dir)).toEqual([]);
    running.stdin.end();
    const ran = await running;
    expect(ran.stdout).toContain('"x-api-key":"[redacted]"');
    expect(ran.stdout + ran.stderr).not.toContain(KEY);
    expect(await filesHolding(KEY, project.dir)).toEqual([]);
  });

  test("takes a key file and a CA file from the config", async () => {
    const project = newProject();
    project.write("../settings/key", `${KEY}\n`);
    const routes = { search: { upstream: `https://${secureAt}/filed`, header: "x-token", keyFile: "key" } };
    const proxy = { routes, ca: [join(folder, "cert.pem")] };
    const config = project.write("../settings/config.json", JSON.stringify({ proxy }));
    const ran = await project.sh("curl -fsS $http_proxy/search/echo", ["--config", config]);
    expect(ran).toMatchObject({ exitCode: 0, stderr: "" });
    await expect.poll(() => lastHeaders(site, "/filed/echo")?.["x-token"]).toBe(KEY);
  });

  test("chains through the proxy in the user's variables, whose password stays outside", async () => {
    const env = { http_proxy: `http://me:${KEY}@${site.at}` };
    const flags = ["--route", "openai=http://model.test/chained"];
    const ran = await newProject().sh("env; curl -fsS -o /dev/null $http_proxy/openai/v1/models/echo", flags, {
      env: { ...env, OPENAI_API_KEY: "another-dummy-key" },
    });
    expect(ran.exitCode, ran.stderr).toBe(0);
    expect(ran.stdout).not.toContain(KEY);
    const sent = () => lastHeaders(site, "http://model.test/chained/v1/models/echo")?.["proxy-authorization"];
    await expect.poll(sent).toBe(`Basic ${btoa(`me:${KEY}`)}`);
  });

  test("keeps to its log whatever a sandbox does to that path, and opens none that is a link or a FIFO", async () => {
    const project = newProject();
    const elsewhere = dirname(project.write("../elsewhere/x", "precious"));
    project.write("logs/x", "");
    const logged = (script) => project.sh(script, ["--egress-log", "logs/x"]);
    await logged(`mv logs moved; ln -s ${elsewhere} logs; curl -s http://a.test/`);
    expect(project.read("logs/x")).toContain('"refused"');
    const user = (script) => execa("sh", ["-ec", script], { cwd: project.work });
    await user(`rm -r logs; ln -s ${elsewhere} logs`);
    const refusal = { exitCode: 125, stderr: expect.stringMatching(/the log ".*logs\/x" cannot be opened/) };
    expect(await logged("true")).toMatchObject(refusal);
    await user("rm logs; mkdir logs; mkfifo logs/x");
    expect(await logged("true")).toMatchObject(refusal);
    expect(project.read("../elsewhere/x")).toBe("precious");
  });
});

test("the local runner gets a proxy too", async () => {
  const cleanup = testCleanup();
  const site = await serveHere(cleanup, SITE_SERVER, await furnishedSite(cleanup));
  const refused = `${SERVER_ADDRESS}:${site.securePort}`;
  const script = `curl -fs ${site.url}/hello.txt; curl -fs https://${refused}/`;
  const project = new Project(cleanup);
  const ran = await project.sh(script, ["--runner", "local", "--allow", site.at, "--egress-log", "log"]);
  expect(project.read("log").match(/(?<="event":")\w+/g)).toEqual(["listening", "allowed", "refused"]);
  expect(ran).toMatchObject({ stdout: "hello\n", stderr: expect.stringContaining(`--allow ${refused}`) });
});

test("a sandbox on Podman reaches the proxy too", async ({ skip }) => {
  const reason = noPrivateEngine("podman") ?? noBusybox();
  skip(Boolean(reason), reason);
  const cleanup = testCleanup();
  const { env } = await privateEngine(cleanup, "podman");
  await importBusybox(env);
  const project = new Project(cleanup);
  Object.assign(project.env, env);
  const ran = await project.sh("wget -q http://refused.test/", ["--image", BUSYBOX_IMAGE, "--allow", "site.test"]);
  expect(ran.stderr).toContain("refused refused.test: allow it with --allow refused.test");
  expect(await docker(["ps", "--all", "--quiet"], env)).toBe("");
});

test("a route trusts the certificates in NODE_EXTRA_CA_CERTS, and a file without any stops nothing", async ({
  skip,
}) => {
  skip(Boolean(noDocker()), noDocker());
  const cleanup = testCleanup();
  const folder = await furnishedSite(cleanup);
  const site = await serveHere(cleanup, SITE_SERVER, folder);
  const flags = ["--route", `openai=https://${SERVER_ADDRESS}:${site.securePort}`];
  const fetchWith = async (name) => {
    const env = { OPENAI_API_KEY: KEY, NODE_EXTRA_CA_CERTS: join(folder, name) };
    return (await new Project(cleanup).sh("curl -s $http_proxy/openai/v1/models/hello.txt", flags, { env })).stdout;
  };
  expect(await fetchWith("cert.pem")).toBe("hello\n");
  expect(await fetchWith("hello.txt")).toContain("name its CA with --ca");
});
