import { readdirSync, readFileSync } from "node:fs";
import { dirname, join } from "node:path";

/**
 * What breaks the order of a package's folders, which `layers` gives from the top: a folder that it does not name, and
 * each import that points up. The files directly in `source` are above them all.
 */
export function layerFaults(source, layers) {
  const files = readdirSync(source, { recursive: true }).filter((name) => /\/.*\.ts$/.test(name));
  const layerOf = (path) => layers.indexOf(path.split("/")[0]);
  return files.flatMap((file) => {
    if (layerOf(file) < 0) return [`${file} is in no layer`];
    return [...readFileSync(join(source, file), "utf8").matchAll(/"(\.\.\/[^"]+\.ts)"/g)]
      .map(([, path]) => join(dirname(file), path))
      .filter((imported) => layerOf(imported) < layerOf(file))
      .map((imported) => `${file} imports ${imported}`);
  });
}
