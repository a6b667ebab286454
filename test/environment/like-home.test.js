import { once } from "node:events";
import { chownSync, existsSync, mkdirSync, rmSync, statSync, symlinkSync, writeFileSync } from "node:fs";
import { createServer } from "node:http";
import { join } from "node:path";
import { describe, expect, test } from "vitest";
import { docker, importBusybox, noBusybox, noDocker } from "../rig/engines.js";
import { REPOSITORY } from "../rig/programs.js";
import { isRoot, scratch } from "../rig/scratch.js";
import { newSite, skipAll, testCleanup } from "../rig/suites.js";
import { Project } from "../run/project.js";

/** Where the tests run as root, the sandboxes are an ordinary user's. */
async function ordinarySite() {
  const site = await newSite("docker");
  if (isRoot) chownSync(site.workspace, 4321, 4321);
  return site;
}

describe("in a container", () => {
  skipAll(noDocker());

  test("a program that the home or a closed folder hides is reported with that cause", async ({ skip }) => {
    skip(Boolean(noBusybox()), noBusybox());
    const [site, context, image] = [await ordinarySite(), scratch(testCleanup()), "postern-test-hidden-tools"];
    await importBusybox({}, image);
    testCleanup().add(() => docker(["rmi", "--force", image]));
    const tools = "/home/user/.local/bin/mine /root/.cargo/bin/closed";
    const install = `for tool in ${tools}; do mkdir -p $(dirname $tool); echo true >$tool; chmod +x $tool; done`;
    const steps = [
      `FROM ${image}`,
      `RUN ${install}; chmod 700 /root`,
      "ENV PATH=/home/user/.local/bin:/root/.cargo/bin:/bin",
    ];
    writeFileSync(join(context, "Dockerfile"), steps.join("\n"));
    await docker(["build", "--network=none", "--tag", image, context]);
    writeFileSync(join(site.workspace, "script"), "#!/root/.cargo/bin/closed\n", { mode: 0o755 });
    await site.start([], { image });

    const covered = /"\/home\/user\/.local\/bin", the sandbox's own home covers that.*under \/usr\/local/;
    const closed = /"\/root\/.cargo\/bin", "\/root" is closed to the sandbox's user.*under \/usr\/local/;
    for (const [program, exit, cause] of [
      ["mine", 127, covered],
      ["closed", 127, closed],
      ["/root/.cargo/bin/closed", 127, closed],
      ["./script", 126, closed],
      ["/bin/nothing", 127, /check the name/],
    ]) {
      expect(await site.ask({ argv: [program] })).toMatchObject({ exit, message: expect.stringMatching(cause) });
    }
    expect(await site.ask({ argv: ["sh", "-c", "mine"] })).toMatchObject({
      exit: 127,
      notices: [expect.stringMatching(covered)],
    });
    const ran = await new Project(testCleanup()).sh("mine", ["--image", image]);
    expect(ran).toMatchObject({ exitCode: 127, stderr: expect.stringMatching(covered) });
  });

  test("a mount in the home is there, in folders of the sandbox's user, and is never made through a link", async () => {
    const site = await ordinarySite();
    const [cache, elsewhere] = ["cache", "elsewhere"].map((name) => join(site.dir, name));
    for (const folder of [cache, elsewhere]) mkdirSync(folder);
    writeFileSync(join(cache, "a.jar"), "cached");
    await site.start(["--warm", "0"], {
      mounts: [{ source: cache, target: "/home/user/.m2/repository", readOnly: true }],
    });
    const script = "cd ~/.m2 && cat repository/a.jar && touch settings.xml && ! touch repository/b.jar";
    expect(await site.ask({ argv: ["sh", "-c", script] })).toMatchObject({ exit: 0, out: "cached" });
    const made = join(site.root, "state/sandbox/default/.m2");
    const owner = statSync(site.workspace).uid;
    expect([made, join(made, "repository")].map((path) => statSync(path).uid)).toEqual([owner, owner]);

    rmSync(made, { recursive: true });
    symlinkSync(elsewhere, made);
    const refused = { error: "denied", message: expect.stringContaining('".m2" is a link') };
    expect(await site.ask({ argv: ["true"] })).toMatchObject(refused);
    expect(existsSync(join(elsewhere, "repository"))).toBe(false);
  });

  test("a name given to --add-host reaches a server inside, past the proxy", async () => {
    const script = `const server = http.createServer((_, reply) => reply.end("shop")).listen(0, "127.0.0.1", async () => {
      const page = await (await fetch("http://shop.test:" + server.address().port)).text();
      console.log(page, await dns.promises.resolve4("shop.test"), process.env.no_proxy.split(",").includes("shop.test"));
      process.exit();
    })`;
    const flags = ["--add-host", "shop.test", "--allow", "example.test"];
    const ran = await new Project(testCleanup()).run([...flags, "--", "node", "-e", script]);
    expect(ran).toMatchObject({ exitCode: 0, stdout: "shop [ '127.0.0.1' ] true\n" });
  });

  test("new files follow the user's umask", async () => {
    const site = await newSite("docker");
    const before = process.umask(0o002);
    const starting = site.start();
    process.umask(before);
    await starting;
    const made = await site.ask({ argv: ["sh", "-c", "touch file; mkdir folder; stat -c %a file folder"] });
    expect(made.out).toBe("664\n775\n");
  });

  test("Node 22 has a clean stderr, keeps its other warnings, and fetches through the proxy", async ({ skip }) => {
    const node = join(REPOSITORY, "node_modules/.cache/node-22/bin/node");
    skip(!existsSync(node), "it needs a Node 22, which `make test` installs with micromamba");
    const server = createServer((_, reply) => reply.end("outside")).listen(0, "127.0.0.2");
    await once(server, "listening");
    testCleanup().add(() => server.close());
    // The sandbox's own loopback has nothing there, so only a client of the proxy gets the page.
    const address = `127.0.0.2:${server.address().port}`;
    const project = new Project(testCleanup());
    const mounts = [{ source: join(node, "../.."), target: "/opt/node", readOnly: true }];
    const config = project.write(
      "../config.json",
      JSON.stringify({ mounts, env: { PATH: "/opt/node/bin:/usr/bin:/bin" } }),
    );
    const run = (script) => project.run(["--config", config, "--allow", address, "--", "node", "-e", script]);
    const fetched = await run(
      `fetch("http://${address}").then((reply) => reply.text()).then(console.log, console.log)`,
    );
    expect(fetched).toMatchObject({ stdout: "outside\n", stderr: expect.not.stringContaining("Warning") });
    const warned = await run(`new worker_threads.Worker('process.emitWarning("mine")', { eval: true })`);
    expect(warned.stderr.match(/Warning: .*/g)).toEqual(["Warning: mine"]);
  });
});
