import { readdirSync, readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";

/** Collects the licence of every package that has a file among the bundle's inputs. */
export function writeLicences(inputs) {
  const folders = new Set(inputs.flatMap((path) => /^.*node_modules\/(?:@[^/]+\/)?[^/]+/.exec(path) ?? []));
  const notices = [...folders].sort().map((folder) => {
    const { name, version, license } = JSON.parse(readFileSync(join(folder, "package.json"), "utf8"));
    const texts = readdirSync(folder).filter((file) => /^(licen[cs]e|notice)/i.test(file));
    return [`== ${name} ${version} (${license})`, ...texts.map((file) => readFileSync(join(folder, file), "utf8"))];
  });
  writeFileSync("dist/THIRD-PARTY-LICENCES.txt", notices.flat().join("\n\n"));
}
