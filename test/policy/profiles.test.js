import { chownSync, mkdirSync, readFileSync, statSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { expect, test } from "vitest";
import { BUSYBOX_IMAGE, docker, importBusybox, noBusybox, noDocker, unless } from "../rig/engines.js";
import { isRoot } from "../rig/scratch.js";
import { newSite, skipAll, testCleanup } from "../rig/suites.js";

skipAll(noDocker() ?? noBusybox());

test("a request picks a named profile, and gets its image, mounts, limits and read-only work tree", async () => {
  const site = await newSite("docker", "postern é:, ");
  mkdirSync(join(site.dir, "data"));
  writeFileSync(join(site.dir, "data/set"), "from a mount");
  const mounts = [{ source: "data", target: "/data" }];
  const review = {
    image: BUSYBOX_IMAGE,
    readOnlyWorkspace: true,
    mounts,
    runtime: "runc",
    limits: { runOutputBytes: 99 },
  };
  await site.start([], { profiles: { review } });
  expect(site.host().profiles).toEqual(["review"]);
  const script = "cat /data/set; touch x || echo ' no-tree'; touch /data/x || echo no-data; which node || echo no-node";
  expect((await site.sh(`exec 2>&-; ${script}`, ["--profile", "review"])).stdout).toBe(
    "from a mount no-tree\nno-data\nno-node\n",
  );
  expect(await site.ask({ argv: ["yes"], profile: "review" })).toMatchObject({ error: "output_limit", outBytes: 99 });
  expect((await site.sh("touch x && test ! -e /data")).exitCode).toBe(0);
  for (const profile of ["admin", "constructor"]) {
    expect(await site.ask({ argv: ["true"], profile })).toMatchObject({
      error: "denied",
      err: expect.stringContaining("use review"),
    });
  }
});

test("hidden paths are absent inside and cannot be uncovered, also one that appears later", async () => {
  const site = await newSite("docker");
  mkdirSync(join(site.workspace, "deploy/keys"), { recursive: true });
  for (const name of [".env", "deploy/keys/id"]) writeFileSync(join(site.workspace, name), "secret");
  await site.start(["--hide", ".env"], { hide: ["deploy/keys/", ".env.local"] });
  await site.launch(["true"]);
  writeFileSync(join(site.workspace, ".env.local"), "secret");
  expect((await site.sh("find . -mindepth 1")).stdout).toBe("./deploy\n");
  await site.sh("mv .env a; ln .env b; mv deploy c; mv deploy/keys d; echo x >.env");
  expect((await site.sh("cat .env .env.local; grep -r secret .")).stdout).toBe("x\n");
  for (const name of [".env", ".env.local", "deploy/keys/id"])
    expect(readFileSync(join(site.workspace, name), "utf8")).toBe("secret");
});

test("a config file inside the work tree is not changed from there", async () => {
  const site = await newSite("docker");
  mkdirSync(join(site.workspace, "ops"));
  const config = join(site.workspace, "ops/postern.json");
  writeFileSync(config, "{}");
  await site.start(["--config", config]);
  await site.sh('echo \'{"image":"x"}\' >ops/postern.json; rm ops/postern.json; mv ops other');
  expect(readFileSync(config, "utf8")).toBe("{}");
});

test("an image's entrypoint and variables reach no guest, and its variables only a command that inherits", async () => {
  const image = `postern-test-odd-${process.pid}`;
  await importBusybox({}, image, [
    'ENTRYPOINT ["false"]',
    "ENV NODE_OPTIONS=--no-such-flag",
    "ENV PATH=/bin",
    "USER 7",
  ]);
  testCleanup().add(() => docker(["rmi", "--force", image]));
  const site = await newSite("docker");
  await site.start(["--image", image]);
  const argv = ["sh", "-c", 'echo "$PATH $NODE_OPTIONS"'];
  expect((await site.ask({ argv })).out).toBe("/bin \n");
  expect((await site.ask({ argv, inherit: true })).out).toBe("/home/user/.local/bin:/bin --no-such-flag\n");
});

test.for(["docker", "local"])(
  "under a root watcher on %s, new files are the tree's owner's",
  async (platform, { skip }) => {
    const reason = unless(isRoot, "only root can give a work tree away");
    skip(Boolean(reason), reason);
    const site = await newSite(platform);
    chownSync(site.workspace, 2345, 3456);
    await site.start();
    expect((await site.sh('touch new "$HOME/new" && id -u')).stdout).toBe("2345\n");
    for (const path of [site.workspace, join(site.workspace, "new"), join(site.root, "state/sandbox/default/new")]) {
      expect(statSync(path)).toMatchObject({ uid: 2345, gid: 3456 });
    }
  },
);
