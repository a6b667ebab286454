import { readdirSync } from "node:fs";
import { join } from "node:path";
import { expect, test } from "vitest";
import { noDocker } from "../rig/engines.js";
import { scratch } from "../rig/scratch.js";
import { failureOf, openOn } from "../rig/sdk.js";
import { newSite, skipAll, testCleanup } from "../rig/suites.js";

skipAll(noDocker());

async function sandboxAfter(script) {
  const site = await newSite("docker");
  await site.start([], { warm: 0 });
  const box = await openOn(site);
  await box.commands.run(["sh", "-ec", script]);
  return box;
}

test("no git folder's config or hooks are downloaded, with it or by themselves", async () => {
  const { files } = await sandboxAfter("git init -q --bare ~/odd; cp -r ~/odd ~/other");
  const local = scratch(testCleanup());
  expect(await files.download("/home/user/odd", join(local, "odd"))).toEqual({ omitted: ["config", "hooks"] });
  expect(readdirSync(join(local, "odd")).filter((name) => /^(HEAD|config|hooks)$/.test(name))).toEqual(["HEAD"]);
  for (const name of ["config", "hooks"]) {
    const failure = await failureOf(files.download(`/home/user/other/${name}`, join(local, name)));
    expect(failure).toMatchObject({ code: "path_refused" });
  }
});

test("a search names the files and folders that it could not read", async () => {
  const { files } = await sandboxAfter(
    "mkdir -p ~/s/shut; cd ~/s; echo x | tee open closed shut/a; chmod 0 closed shut",
  );
  expect(await files.grep("x", { path: "/home/user/s" })).toMatchObject({
    matches: [{ path: "/home/user/s/open" }],
    unreadable: ["/home/user/s/closed", "/home/user/s/shut"],
  });
});
