// Writes the tests' database images as one archive, for the cluster's node. Usage: database-images.js DIR
import { createHash } from "node:crypto";
import { readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { execaSync } from "execa";
import { Cleanup, scratch } from "../rig/scratch.js";
import { noDatabases, packDatabase, RECIPES } from "../services/images.js";

const cleanup = new Cleanup();
const parts = scratch(cleanup);
const manifest = Object.entries(noDatabases() ? {} : RECIPES).map(([name, { user, config }]) => {
  const [layer, description] = [`${user}.layer`, `${user}.json`];
  packDatabase(name, join(parts, layer), cleanup);
  const digest = createHash("sha256").update(readFileSync(join(parts, layer)));
  const rootfs = { type: "layers", diff_ids: [`sha256:${digest.digest("hex")}`] };
  const architecture = process.arch === "x64" ? "amd64" : process.arch;
  writeFileSync(join(parts, description), JSON.stringify({ architecture, os: "linux", rootfs, config }));
  return { Config: description, RepoTags: [name], Layers: [layer] };
});
if (manifest.length > 0) {
  writeFileSync(join(parts, "manifest.json"), JSON.stringify(manifest));
  const files = ["manifest.json", ...manifest.flatMap(({ Config, Layers }) => [Config, ...Layers])];
  execaSync("tar", ["-cf", join(process.argv[2], "databases.tar"), "-C", parts, ...files]);
}
await cleanup.run();
