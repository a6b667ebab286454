import { existsSync, readFileSync } from "node:fs";
import { join } from "node:path";
import { execa } from "execa";
import { expect, test } from "vitest";
import { findProgram } from "../rig/programs.js";
import { testCleanup } from "../rig/suites.js";
import { Project } from "../run/project.js";
import { holdsValue, secretApi, VALUE } from "../run/secret-api.js";
import { furnishedSite } from "../run/servers.js";
import { machinePrograms } from "./machine-programs.js";

const WHEEL = "tiny-1-py3-none-any.whl";
const MAKE_WHEEL = `import zipfile
with zipfile.ZipFile("${WHEEL}", "w") as wheel:
    wheel.writestr("tiny.py", "print('from pip')")
    wheel.writestr("tiny-1.dist-info/METADATA", "Metadata-Version: 2.1\\nName: tiny\\nVersion: 1\\n")
    wheel.writestr("tiny-1.dist-info/WHEEL", "Wheel-Version: 1.0\\nRoot-Is-Purelib: true\\nTag: py3-none-any\\n")
    wheel.writestr("tiny-1.dist-info/RECORD", "")`;

const greeting = { name: "greeting", version: "1.0.0", dist: { tarball: "https://api.test/greeting.tgz" } };
const PAGES = {
  "/user": ["application/json", '{"login":"octocat"}'],
  "/simple/tiny/": ["text/html", `<a href="/${WHEEL}">${WHEEL}</a>`],
  "/greeting": [
    "application/json",
    JSON.stringify({ ...greeting, "dist-tags": { latest: "1.0.0" }, versions: { "1.0.0": greeting } }),
  ],
};

/** Runs a script with GH_TOKEN bound to a server that answers nobody without it. */
async function withToken(script, host = "api.test") {
  const cleanup = testCleanup();
  const folder = await furnishedSite(cleanup);
  await execa("python3", ["-c", MAKE_WHEEL], { cwd: folder });
  const flags = await secretApi(cleanup, host, ({ url, headers }, reply) => {
    if (!holdsValue(headers)) return reply.writeHead(401, { "WWW-Authenticate": 'Basic realm="test"' }).end();
    const file = join(folder, url.split("?")[0]);
    const [type, body] = PAGES[url] ?? (existsSync(file) ? ["application/octet-stream", readFileSync(file)] : []);
    return type ? reply.writeHead(200, { "Content-Type": type }).end(body) : reply.writeHead(404).end();
  });
  const project = new Project(cleanup);
  project.write(
    "Get.java",
    `import java.net.http.*;
    class Get { public static void main(String[] url) throws Exception {
      var request = HttpRequest.newBuilder(java.net.URI.create(url[0])).header("Authorization", "Bearer " + System.getenv("GH_TOKEN"));
      System.out.print(HttpClient.newHttpClient().send(request.build(), HttpResponse.BodyHandlers.ofString()).body());
    } }`,
  );
  const all = [...machinePrograms(project), ...flags, "--secret", `GH_TOKEN@${host}`];
  const ran = await project.sh(`set -e; url=https://${host}/hello.txt; ${script}`, all, { env: { GH_TOKEN: VALUE } });
  expect(ran.exitCode, ran.stderr).toBe(0);
  expect(ran.stderr).not.toContain("refused");
  return ran.stdout;
}

test("gh works, and has only the placeholder", async ({ skip }) => {
  skip(!findProgram("gh"), "gh is not installed");
  expect(await withToken("gh api user --jq .login; gh auth token", "api.github.com")).toMatch(
    /^octocat\npostern-\S+\n$/,
  );
});

test.each([
  ["curl", 'curl -fsS --http2 -u "me:$GH_TOKEN" $url', "hello\n"],
  ["git", 'git clone -q "https://me:$GH_TOKEN@api.test/repo.git" /tmp/repo; cat /tmp/repo/file', "from git\n"],
  [
    "npm",
    "cd /tmp; npm install --prefix . --no-audit --registry https://api.test --//api.test/:_authToken=$GH_TOKEN greeting >&2; node -r greeting -e 0",
    "from npm\n",
  ],
  [
    "pip",
    'cd /tmp; python3 -m pip install -q --disable-pip-version-check --target . -i "https://me:$GH_TOKEN@api.test/simple" tiny; python3 -m tiny',
    "from pip\n",
  ],
  [
    "Node's fetch",
    `node -e 'fetch(process.argv[1], { headers: { authorization: process.env.GH_TOKEN } }).then((reply) => reply.text()).then(console.log)' $url`,
    "hello\n\n",
  ],
  [
    "Python, with the strict checks of its newer versions,",
    `python3 -c "import ssl, urllib.request as web
strict = ssl.create_default_context(); strict.verify_flags |= ssl.VERIFY_X509_STRICT
print(web.urlopen(web.Request('$url', headers={'Authorization': '$GH_TOKEN'}), context=strict).read().decode(), end='')"`,
    "hello\n",
  ],
  ["a JVM", "java Get.java $url", "hello\n"],
])("%s logs in with the placeholder", async (_, script, printed) => {
  expect(await withToken(script)).toBe(printed);
});
