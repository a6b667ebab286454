import { existsSync, realpathSync } from "node:fs";
import { join } from "node:path";
import type { Variables } from "@postern/protocol";
import { smallText } from "../small-files.ts";

/** Official images point these outside the home, where a sandbox cannot write. */
const TOOL_FOLDERS = [
  { name: "CARGO_HOME", inHome: ".cargo", filled: ["registry", "config.toml"] },
  { name: "GEM_HOME", inHome: ".gem", filled: ["gems", "ruby"] },
  { name: "GOPATH", inHome: "go", filled: ["pkg"] },
];
const SYSTEM_NPMRC = ["/usr/local/etc/npmrc", "/usr/etc/npmrc"];

function npmVariables(image: Variables, home: string): Variables {
  // A variable would outrank the user's own choice, and nvm refuses to work beside one.
  if (/^\s*prefix\s*=/m.test(smallText(join(home, ".npmrc"))) || existsSync(join(home, ".nvm"))) return {};
  // npm looks for the image's settings under the prefix.
  const npmrc = image.NPM_CONFIG_GLOBALCONFIG ?? SYSTEM_NPMRC.find(existsSync);
  return { NPM_CONFIG_PREFIX: join(home, ".local"), ...(npmrc && { NPM_CONFIG_GLOBALCONFIG: npmrc }) };
}

/** Has package managers install into the home, and puts what they install first on `PATH`. */
export function toolVariables(image: Variables, home: string): Variables {
  // One that the image has filled with packages stays, since a build may need no more than to read them.
  const moved = TOOL_FOLDERS.filter(({ name, filled }) => {
    const folder = image[name];
    return folder && !folder.startsWith(`${home}/`) && !filled.some((part) => existsSync(join(folder, part)));
  });
  const programs = [".local", ...moved.map(({ inHome }) => inHome)].map((folder) => join(home, folder, "bin"));
  return {
    ...npmVariables(image, home),
    ...Object.fromEntries(moved.map(({ name, inHome }) => [name, join(home, inHome)])),
    PATH: [...programs, image.PATH].join(":"),
  };
}

/**
 * Under NODE_USE_ENV_PROXY, Node 22 warns in every process and thread. A Node before 20.11 will not start with the
 * option that stops this, so it is set only where `node` is 22.
 */
export function quietNode({ NODE_USE_ENV_PROXY, NODE_OPTIONS = "", PATH = "" }: Variables): Variables {
  const node =
    NODE_USE_ENV_PROXY &&
    PATH.split(":")
      .map((folder) => join(folder, "node"))
      .find(existsSync);
  const header = node && join(realpathSync.native(node), "../../include/node/node_version.h");
  if (!header || !/^#define NODE_MAJOR_VERSION 22$/m.test(smallText(header))) return {};
  return { NODE_OPTIONS: `--disable-warning=UNDICI-EHPA ${NODE_OPTIONS}`.trim() };
}
