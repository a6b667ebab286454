import { mkdirSync, symlinkSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { Readable } from "node:stream";
import { expect, test } from "vitest";
import { scratch } from "../../../test/rig/scratch.js";
import { testCleanup } from "../../../test/rig/suites.js";
import { planFromOptions } from "../../settings/src/plan.ts";
import { followProgress } from "../src/images/build.ts";
import { findDevcontainer, readDevcontainer } from "../src/images/devcontainer-file.ts";
import { findLogin, registryOf } from "../src/images/registry-login.ts";

test.for([
  ["node:22", "docker.io"],
  ["team/app:1.2", "docker.io"],
  ["index.docker.io/team/app", "docker.io"],
  ["localhost/app", "localhost"],
  ["registry.test:5000/team/app@sha256:00", "registry.test:5000"],
])("the login for %s is that of %s", ([image, registry]) => expect(registryOf(image)).toBe(registry));

test("a Docker config whose logins are null has no login", async () => {
  const folder = scratch(testCleanup());
  writeFileSync(join(folder, "config.json"), '{ "auths": null }');
  const env = { DOCKER_CONFIG: folder, XDG_CONFIG_HOME: folder };
  expect(await findLogin("docker.io", env)).toEqual({ account: "no login" });
});

test.for([
  [{ build: { dockerfile: "Dockerfile", context: "../.." } }, "leads out of the project"],
  [{ build: { dockerfile: "Dockerfile", context: "out" } }, "leads out of the project"],
  [{ dockerFile: "out/Dockerfile" }, "leads out of the project"],
  [{ image: "a", features: { "./out": {} } }, "leads out of the project"],
  [{ image: "a", features: { "../x": {} } }, "is not beneath the file's folder"],
  [{ build: { dockerfile: "absent" } }, '"absent" does not exist'],
  [{ image: ["$", "{local$", "{localEnv:A}Env:SECRET}"].join("") }, "one variable within another"],
  [{ image: "--help" }, "start with a dash"],
  [{ dockerComposeFile: "compose.yaml" }, "name its image with --from"],
  [{}, "it names no image"],
])("the dev container %j is refused: %s", ([config, said]) => {
  const [project, outside] = [scratch(testCleanup()), scratch(testCleanup())];
  const folder = join(project, ".devcontainer");
  mkdirSync(folder);
  for (const place of [folder, outside]) writeFileSync(join(place, "Dockerfile"), "");
  symlinkSync(outside, join(folder, "out"));
  writeFileSync(join(folder, "devcontainer.json"), JSON.stringify(config));
  expect(() => readDevcontainer(findDevcontainer(project, true), project)).toThrow(said);
});

test.for([
  [{ claude: { npm: "a", route: "r" } }, "is a built-in agent"],
  [{ Mine: { npm: "a", route: "r" } }, "small letters"],
  [{ mine: { route: "r" } }, "either npm or image"],
  [{ mine: { npm: "a && b", route: "r" } }, "a package's name"],
  [{ mine: { npm: "a", route: "r", command: "a --yes" } }, "put its arguments in args"],
  [{ mine: { npm: "a", route: "r", import: ["~/.mine"] } }, "a path from the home"],
  [{ mine: { npm: "a", route: "r", files: { "a/../../b": "" } } }, "a path from the home"],
])("the agents %j are refused: %s", ([agents, said]) => expect(() => planFromOptions({ agents })).toThrow(said));

test.for([
  [{ error: "no space" }, "no space"],
  [{ errorDetail: { message: "no space" } }, "no space"],
  [{ errorDetail: { code: 2 } }, 'it failed with {"code":2}'],
])("a build that ends with %j fails", async ([last, message]) => {
  const lines = [{ stream: "Step 1/2" }, last].map((step) => `${JSON.stringify(step)}\r\n`);
  await expect(followProgress(Readable.from(lines), () => {})).rejects.toThrow(message);
});
