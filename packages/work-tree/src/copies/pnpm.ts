// pnpm notes its store's path in node_modules, and refuses to work there with another store. Each side has its own.

import type { Side } from "../files/side.ts";
import type { TreePath } from "../files/tree-path.ts";

/** Where pnpm makes its store in a sandbox, whose home is on another mount. */
export const PNPM_STORE = ".pnpm-store";

/** In YAML, or in JSON. */
const STORE_LINE = /^([ \t]*"?storeDir"?: )(.+?)(,?)$/m;

export const isPnpmManifest = (path: TreePath): boolean => /(^|\/)node_modules\/\.modules\.yaml$/.test(path);

/** The manifest as `side` can use it: with the store that its own names, or else empty, which pnpm takes for none. */
export function manifestFor(side: Side, path: TreePath, bytes: Buffer | undefined): Buffer {
  using own = side.findExactly(path)?.kind === "file" ? side.read(path) : undefined;
  const store = STORE_LINE.exec(own?.bytes?.toString() ?? "")?.[2];
  const text = store && bytes?.toString().replace(STORE_LINE, (_, name, _other, comma) => name + store + comma);
  return Buffer.from(text ?? "");
}
