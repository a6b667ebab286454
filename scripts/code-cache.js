import { mkdirSync, readdirSync, statSync, writeFileSync } from "node:fs";
import { createRequire } from "node:module";
import { setFlagsFromString } from "node:v8";

// The few larger chunks belong to long-lived commands, and would make the package several times its size.
const MAX_CHUNK_BYTES = 256 * 1024;

/** Stores each chunk of the CLI as V8 has compiled it, for dist/cli.js to load. */
export function writeCodeCache() {
  const { codeFolder, compile } = createRequire(import.meta.url)("../dist/cli.js");
  mkdirSync(codeFolder);
  for (const name of readdirSync("dist")) {
    if (!name.endsWith(".js") || name === "cli.js" || statSync(`dist/${name}`).size > MAX_CHUNK_BYTES) continue;
    // Every function is compiled now. The flag must be back before the data is made, or V8 would reject it later.
    setFlagsFromString("--no-lazy");
    const script = compile(name);
    setFlagsFromString("--lazy");
    writeFileSync(`${codeFolder}/${name}.bin`, script.createCachedData());
  }
}
