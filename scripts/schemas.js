// Writes docs/schemas/ from the zod schemas. A test fails when the two differ.
import { mkdirSync, writeFileSync } from "node:fs";
import { build } from "esbuild";

const { outputFiles } = await build({
  entryPoints: ["scripts/json-schemas.js"],
  bundle: true,
  platform: "node",
  format: "esm",
  write: false,
});
const { jsonSchemas } = await import(
  `data:text/javascript;base64,${Buffer.from(outputFiles[0].contents).toString("base64")}`
);
mkdirSync("docs/schemas", { recursive: true });
for (const [name, text] of Object.entries(jsonSchemas())) writeFileSync(`docs/schemas/${name}`, text);
