import { writeFileSync } from "node:fs";
import { join } from "node:path";
import { expect, test } from "vitest";
import { docker, NODE_IMAGE } from "../../rig/engines.js";
import { until } from "../../rig/scratch.js";
import { skipAll, testCleanup } from "../../rig/suites.js";
import { noDatabases, provideDatabase, REDIS_IMAGE } from "../../services/images.js";
import { noCompose } from "../stack.js";
import { newUser } from "../written.js";

skipAll(noCompose() ?? noDatabases());

/** The tests' engine may have a network of its own, so both far ends are containers on that. */
const ON_HOST = ["run", "--rm", "--network", "host"];

async function greeter() {
  const script = `net.createServer((client) => client.end("from the host\\n"))
    .listen(0, "127.0.0.1", function () { console.log(this.address().port); })`;
  const id = await docker([...ON_HOST, "--detach", NODE_IMAGE, "node", "-e", script]);
  testCleanup().add(() => docker(["kill", id]));
  return until(() => docker(["logs", id]));
}

test("a stack has services from a project's file, publishes a port and forwards another", async () => {
  const image = await provideDatabase(REDIS_IMAGE);
  const user = await newUser(testCleanup(), { "compose.yaml": `services: { cache: { image: "${image}" } }` });
  const script = `redis-cli -h cache set key inside; nc 127.0.0.1 7000 </dev/null; touch up
    until [ -e go ]; do sleep 0.1; done; exit 7`;
  const ports = ["-p", "0:6379", "--forward", `7000:localhost:${await greeter()}`];
  const stack = await user.stack([
    "--image",
    image,
    "--services-from",
    "compose.yaml",
    ...ports,
    "--",
    "sh",
    "-c",
    script,
  ]);
  const running = stack.start();
  const ended = running.then(({ all }) => Promise.reject(new Error(all)));
  await Promise.race([until(async () => !(await user.sh("test -e up")).failed), ended]);

  const [{ HostIp, HostPort }] = (await stack.inspect("egress")).NetworkSettings.Ports["6379/tcp"];
  expect(HostIp).toBe("127.0.0.1");
  expect((await stack.inspect("watcher")).HostConfig.NetworkMode).toBe("none");
  expect(await docker([...ON_HOST, image, "redis-cli", "-p", HostPort, "get", "key"])).toBe("inside");
  writeFileSync(join(user.tree, "go"), "");
  const { exitCode, all } = await running;
  expect(exitCode, all).toBe(7);
  expect(all).toContain("from the host");
}, 180_000);
