import { cpSync, mkdirSync, readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { expect, test } from "vitest";
import { REPOSITORY } from "../rig/programs.js";
import { scratch, until } from "../rig/scratch.js";
import { testCleanup } from "../rig/suites.js";
import { kubectl, podsLabelled, provide } from "./cluster.js";

const volumeFor = (name, path) => ({
  apiVersion: "v1",
  kind: "PersistentVolume",
  metadata: { name },
  spec: {
    capacity: { storage: "100Gi" },
    accessModes: ["ReadWriteMany"],
    local: { path },
    claimRef: { namespace: "postern", name },
    nodeAffinity: {
      required: { nodeSelectorTerms: [{ matchExpressions: [{ key: "kubernetes.io/hostname", operator: "Exists" }] }] },
    },
  },
});

/** A copy of the shipped folder, with the edits that the docs ask of a user. */
function editedManifests(dir) {
  const folder = join(dir, "kubernetes");
  cpSync(join(REPOSITORY, "kubernetes"), folder, { recursive: true });
  const edit = (name, change) => writeFileSync(join(folder, name), change(readFileSync(join(folder, name), "utf8")));
  edit("kustomization.yaml", (text) =>
    text.replace("registry.example", "localhost").replace(/newTag: .*/, "newTag: test"),
  );
  edit("config.json", (text) => {
    const config = JSON.parse(text);
    config.kubernetes.seccompProfile = "postern-seccomp.json";
    return JSON.stringify({ ...config, image: "localhost/harness:test", runtime: "postern-closed" });
  });
  return folder;
}

test("the shipped manifests serve a launcher that holds no credentials, and sandboxes go with the watcher's pod", async () => {
  const cleanup = testCleanup();
  const dir = scratch(cleanup);
  for (const name of ["postern-work", "postern-records"]) {
    mkdirSync(join(dir, name));
    await provide(cleanup, volumeFor(name, join(dir, name)));
  }
  await kubectl(["apply", "-k", editedManifests(dir)]);
  cleanup.add(async () => {
    await kubectl(["delete", "--ignore-not-found", "--cascade=foreground", "deployment/postern"]);
    await kubectl(["delete", "pvc", "postern-work", "postern-records"]);
  });
  await kubectl(["rollout", "status", "deployment/postern", "--timeout=150s"]).catch(async () => {
    const asked = [
      ["logs", "deployment/postern", "--all-containers"],
      ["events", "--types=Warning"],
    ];
    const said = await Promise.all(asked.map((args) => kubectl(args, { reject: false })));
    throw new Error(`the deployment did not become ready:\n${said.join("\n")}`);
  });

  const inEgress = (...argv) => kubectl(["exec", "deployment/postern", "--", ...argv]);
  const script = "echo hello >note; curl -s -o /dev/null -w '%{http_code}' http://refused.invalid/";
  expect(await inEgress("postern", "launch", "--", "sh", "-c", script)).toBe("403");
  expect(readFileSync(join(dir, "postern-work/note"), "utf8")).toBe("hello\n");
  const inWatcher = (...argv) => kubectl(["exec", "deployment/postern", "--container", "watcher", "--", ...argv]);
  expect(await inWatcher("sh", "-c", "cd /work && postern diff")).toMatch(/^\+hello$/m);
  expect(await inEgress("sh", "-c", "test -e /var/run/secrets || echo none")).toBe("none");

  const [watcher] = await podsLabelled("postern.role=watcher");
  const owned = async () =>
    (await podsLabelled("postern.role=sandbox")).filter(
      ({ metadata }) => metadata.ownerReferences?.[0].uid === watcher.metadata.uid,
    );
  await until(async () => (await owned()).length > 0, "a sandbox that the watcher's pod owns");
  await kubectl(["delete", "deployment/postern"]);
  await until(async () => (await owned()).length === 0, "the sandboxes to go");
});
