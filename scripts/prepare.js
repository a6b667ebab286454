// npm runs this in a clone: after `npm install`, before `npm pack`, and when it installs from a git URL.
import { execFileSync } from "node:child_process";
import { existsSync, lstatSync, mkdirSync, realpathSync, unlinkSync } from "node:fs";
import { join } from "node:path";

const { env } = process;

// To get a git URL's build tools, npm starts an `npm install` in its temporary clone. Before version 12 that inherits
// --global: it installs no tools, and puts a link to the clone where the package is about to be unpacked.
// Replacing the link would lose the dependencies that npm unpacks there meanwhile. package.json therefore bundles one,
// which makes npm wait with the others until it has this package.
if (env._PACOTE_NO_PREPARE_ && env.npm_config_global_prefix) {
  const installed = join(env.npm_config_global_prefix, "lib/node_modules", env.npm_package_name);
  const isLink = lstatSync(installed, { throwIfNoEntry: false })?.isSymbolicLink();
  if (isLink && existsSync(installed) && realpathSync(installed) === process.cwd()) {
    unlinkSync(installed);
    mkdirSync(installed);
  }
}

if (!existsSync("node_modules/rolldown")) {
  const here = ["--global=false", "--location=project", "--install-links=false"];
  const args = ["ci", ...here, "--include=dev", "--include=optional", "--ignore-scripts", "--no-audit", "--no-fund"];
  // The stdout of `npm pack` is the tarball's name.
  execFileSync(process.execPath, [env.npm_execpath, ...args], { stdio: ["ignore", 2, 2] });
}

await import("./build.js");
