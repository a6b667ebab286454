// Builds dist/: the CLI, the two libraries, the guest, their types, and the licences of what is bundled.
import { createHash } from "node:crypto";
import { chmodSync, cpSync, existsSync, mkdirSync, readdirSync, readFileSync, rmSync, writeFileSync } from "node:fs";
import { fileURLToPath } from "node:url";
import { build } from "esbuild";
import { writeCodeCache } from "./code-cache.js";
import { writeAsCommonJs } from "./commonjs.js";
import { writeLicences } from "./licences.js";
import { writeTypes } from "./types.js";

process.chdir(fileURLToPath(new URL("..", import.meta.url)));
const { version, exports } = JSON.parse(readFileSync("package.json", "utf8"));

// dockerode loads gRPC and SSH at once, for features that Postern does not use. They are most of its start-up time.
const withoutUnusedTransports = {
  name: "without-unused-transports",
  setup({ onLoad }) {
    onLoad({ filter: /(dockerode[\\/]lib[\\/](session|buildkit)|docker-modem[\\/]lib[\\/]ssh)\.js$/ }, () => ({
      contents: 'module.exports = () => { throw new Error("BuildKit sessions and SSH are not in this build"); };',
    }));
  },
};

// commander loads this for subcommands that are other programs. Postern has none, and it is a tenth of a launch.
const withoutSubprograms = {
  name: "without-subprograms",
  setup({ onResolve, onLoad }) {
    const namespace = "without-subprograms";
    onResolve({ filter: /^node:child_process$/ }, ({ path, importer }) =>
      /node_modules[\\/]commander[\\/]/.test(importer) ? { path, namespace } : undefined,
    );
    onLoad({ filter: /./, namespace }, () => ({ contents: "module.exports = {};" }));
  },
};

const style = { platform: "node", target: "node20.19", minifyWhitespace: true, minifySyntax: true, lineLimit: 200 };
const common = { ...style, bundle: true, metafile: true, logLevel: "warning" };

rmSync("dist", { recursive: true, force: true });
mkdirSync("dist");
const builds = await Promise.all([
  build({
    ...common,
    entryPoints: {
      main: "packages/cli/src/main.ts",
      sdk: "packages/client/src/sdk.ts",
      host: "packages/cli/src/host-api.ts",
      "pod-init": "packages/host/src/runners/kubernetes/pod-init.ts",
    },
    outdir: "dist",
    format: "esm",
    splitting: true,
    write: false,
    define: { VERSION: JSON.stringify(version) },
    plugins: [withoutUnusedTransports, withoutSubprograms],
  }),
  build({ ...common, entryPoints: ["packages/guest/src/main.ts"], outfile: "dist/guest.cjs", format: "cjs" }),
  build({ ...common, entryPoints: ["packages/guest/src/probe.ts"], outfile: "dist/probe.cjs", format: "cjs" }),
]);
await writeAsCommonJs(builds[0].outputFiles, style);
for (const name of ["sdk", "host"]) writeFileSync(`dist/${name}.mjs`, `export * from "./${name}.js";\n`);
cpSync("packages/cli/src/bin.cjs", "dist/cli.js");
chmodSync("dist/cli.js", 0o755);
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

writeCodeCache();

const hash = createHash("sha256");
for (const name of readdirSync("dist").sort()) if (/\.c?js$/.test(name)) hash.update(readFileSync(`dist/${name}`));
writeFileSync("dist/build-id", hash.digest("hex"));
writeLicences(builds.flatMap(({ metafile }) => Object.keys(metafile.inputs)));
writeTypes(Object.values(exports).flatMap(({ types }) => types ?? []));
