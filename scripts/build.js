// Builds dist/: the CLI, the two libraries, the guest, their types, and the licences of what is bundled.
import { createHash } from "node:crypto";
import { cpSync, existsSync, readdirSync, readFileSync, rmSync, writeFileSync } from "node:fs";
import { isBuiltin } from "node:module";
import { fileURLToPath } from "node:url";
import { build } from "rolldown";
import { writeCodeCache } from "./code-cache.js";
import { LIBRARY_CHUNKS, trimmedLibraries } from "./libraries.js";
import { writeLicences } from "./licences.js";
import { writeTypes } from "./types.js";

process.chdir(fileURLToPath(new URL("..", import.meta.url)));
const { version, exports, dependencies } = JSON.parse(readFileSync("package.json", "utf8"));

// A chunk would load all the built-in modules that it imports. These are large, so each is asked for where it is used.
const LARGE_BUILTIN =
  /^(?:let|const) (\w+) = (require\("node:(?:https?|tls|net|dgram|tty|zlib|child_process|readline|stream)[\w/]*"\));/gm;
const builtinsWhereUsed = {
  name: "builtins-where-used",
  renderChunk: (code) =>
    [...code.matchAll(LARGE_BUILTIN)]
      .filter(([, name]) => !code.includes(`\n${name} = `))
      .reduce(
        (text, [line, name, call]) =>
          text.replace(line, "").replace(new RegExp(`\\b${name}(?![\\w$])`, "g"), `(${call})`),
        code,
      ),
};

// An application that is bundled as ESM has no `require`. Its bundler resolves the calls between chunks, but not these.
const builtinsWithoutRequire = {
  name: "builtins-without-require",
  renderChunk: (code) =>
    code.replace(/(?<![\w.$])require\("([\w:/]+)"\)/g, (call, name) =>
      isBuiltin(name) ? `globalThis.process.getBuiltinModule("${name}")` : call,
    ),
};

// One character beyond ASCII doubles the memory that V8 takes for a chunk's source.
const MINIFY = { mangle: false, codegen: { asciiOnly: true } };

/** CommonJS, which Node loads much sooner: an import of a built-in module also loads all that it would have left. */
const bundle = (input, output, plugins = []) =>
  build({
    input,
    platform: "node",
    resolve: { mainFields: ["module", "main"] },
    // The ws package tries these two, and does without.
    external: ["bufferutil", "utf-8-validate"],
    // write-file-atomic salts its drafts' names with `__filename`, which an ESM bundle lacks.
    transform: { target: "node20.19", define: { VERSION: JSON.stringify(version), __filename: '"postern"' } },
    plugins: [...plugins, trimmedLibraries, builtinsWithoutRequire],
    output: { dir: "dist", format: "cjs", dynamicImportInCjs: false, minify: MINIFY, ...output },
  });

const ENTRIES = {
  main: "packages/cli/src/main.ts",
  sdk: "packages/client/src/sdk.ts",
  host: "packages/run/src/host-api.ts",
  "clean-up": "packages/run/src/clean-up-main.ts",
  "supply-runtime": "packages/host/src/runtime/supply-runtime.ts",
};

/** Each is a whole bundle, since a guest reads all that is in the one that it starts. */
const GUEST_ENTRIES = {
  guest: "main.ts",
  operations: "files/operations.ts",
  "search-worker": "files/search-worker.ts",
  names: "network/names.ts",
  "ssh-proxy": "ssh-proxy.ts",
  probe: "probe.ts",
};

/** A run needs this before it starts its sandbox. Left alone, it would share a chunk with the requests' schemas. */
const MASKER_CHUNK = { name: "secrets", test: /packages\/system\/src\/secret-masker\.ts/ };

rmSync("dist", { recursive: true, force: true });
const builds = await Promise.all([
  bundle(ENTRIES, { codeSplitting: { groups: [...LIBRARY_CHUNKS, MASKER_CHUNK] } }, [builtinsWhereUsed]),
  ...Object.entries(GUEST_ENTRIES).map(([name, path]) =>
    bundle({ [name]: `packages/guest/src/${path}` }, { entryFileNames: "[name].cjs" }, [builtinsWhereUsed]),
  ),
]);
for (const name of ["sdk", "host"]) writeFileSync(`dist/${name}.mjs`, `export * from "./${name}.js";\n`);
const cli = ["scripts/cli-header.sh", "packages/cli/src/bin.cjs"].map((file) => readFileSync(file, "utf8"));
writeFileSync("dist/cli.js", cli.join(""), { mode: 0o755 });
cpSync("packages/guest/src/start-guest.cjs", "dist/start-guest.cjs");
// These let dist/ run when it is copied alone into an image or a runtime. The addons are left out of the npm package.
writeFileSync("dist/package.json", '{ "type": "commonjs" }\n');
const { platform, arch } = process;
const addons = {
  "koffi.node": `node_modules/@koromix/koffi-${platform}-${arch}/${platform}_${arch}/koffi.node`,
  "pty.node": `node_modules/@lydell/node-pty-${platform}-${arch}/pty.node`,
};
if (platform === "linux" && Object.values(addons).every(existsSync)) {
  for (const [name, source] of Object.entries(addons)) cpSync(source, `dist/native/${name}`);
}

// What `postern image --stack` needs beside the bundle.
for (const name of ["Dockerfile", "stack"]) cpSync(`docker/${name}`, `dist/docker/${name}`, { recursive: true });
const { koffi, "@lydell/node-pty": pty } = dependencies;
writeFileSync("dist/docker/package.json", JSON.stringify({ dependencies: { koffi, "@lydell/node-pty": pty } }));

writeCodeCache();

const hash = createHash("sha256");
for (const name of readdirSync("dist").sort()) if (/\.c?js$/.test(name)) hash.update(readFileSync(`dist/${name}`));
writeFileSync("dist/build-id", hash.digest("hex"));
writeLicences(builds.flatMap(({ output }) => output.flatMap(({ moduleIds = [] }) => moduleIds)));
writeTypes(Object.values(exports).flatMap(({ types }) => types ?? []));
