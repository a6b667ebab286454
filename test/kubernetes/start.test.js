import { mkdirSync, readdirSync } from "node:fs";
import { join } from "node:path";
import { expect, test } from "vitest";
import { newSite, testCleanup } from "../rig/suites.js";
import { breakableLine, editKubeconfig, kubectl, podsOf, refusal } from "./cluster.js";

test("a token that the cluster does not know is named with its kubeconfig", async () => {
  const site = await newSite("kubernetes");
  editKubeconfig(site, (text) => text.replace(/token: "[^"]*"/, 'token: "stale"'));
  expect(await refusal(site)).toMatch(/Unauthorized: check kubeconfig ".*kubeconfig"/);
});

test("a server that does not answer is named", async () => {
  const site = await newSite("kubernetes");
  (await breakableLine(site, testCleanup())).cut();
  expect(await refusal(site)).toMatch(/API server at https:\/\/127.0.0.1:\d+ could not be reached/);
});

test("every missing permission is named", async () => {
  const site = await newSite("kubernetes");
  const token = await kubectl(["create", "token", "default"]);
  editKubeconfig(site, (text) => text.replace(/token: "[^"]*"/, `token: "${token}"`));
  expect(await refusal(site)).toMatch(
    /may not create pods, .*create pods\/attach, .*list events in namespace "postern"/,
  );
});

test("a missing claim is named", async () => {
  const site = await newSite("kubernetes");
  site.config.kubernetes.homesClaim = "no-such-claim/homes";
  expect(await refusal(site)).toContain('kubernetes.homesClaim: there is no claim "no-such-claim"');
});

test("a claim that is another folder than the watcher's is refused, and nothing is left behind", async () => {
  const site = await newSite("kubernetes");
  mkdirSync(join(site.dir, "workspace-2"));
  site.config.kubernetes.workspaceClaim += "-2";
  expect(await refusal(site)).toContain("kubernetes.workspaceClaim is not the folder that the watcher has");
  expect(readdirSync(site.workspace)).toEqual([]);
  expect(await podsOf(site)).toEqual([]);
});

test("a runtime class that does not exist is named", async () => {
  const site = await newSite("kubernetes");
  expect(await refusal(site, { runtime: "no-such-class" })).toContain('RuntimeClass "no-such-class" not found');
});
