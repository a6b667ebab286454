// Writes docs/schemas/, docs/reference.md and the nodes' seccomp profile from the code. A test fails when they differ.
import { mkdirSync, writeFileSync } from "node:fs";
import { runnerImport } from "vite";

const load = async (path) => (await runnerImport(path, { oxc: { target: "node20" } })).module;

const { jsonSchemas } = await load("./scripts/json-schemas.js");
mkdirSync("docs/schemas", { recursive: true });
for (const [name, text] of Object.entries(jsonSchemas())) writeFileSync(`docs/schemas/${name}`, text);

const { referencePage } = await load("./scripts/reference.js");
writeFileSync("docs/reference.md", referencePage());

const { seccompProfile } = await load("./packages/host/src/engine/seccomp.ts");
const profile = JSON.parse(seccompProfile(["x64", "arm64"]));
writeFileSync("kubernetes/node/postern-seccomp.json", `${JSON.stringify(profile, null, 2)}\n`);
