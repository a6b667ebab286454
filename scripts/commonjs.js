import { writeFileSync } from "node:fs";
import { transform } from "esbuild";

/**
 * Writes esbuild's ES module chunks as CommonJS, since it can split only the former. Node loads the latter much sooner:
 * an import of a built-in module also loads all that the module would have left for later.
 */
export async function writeAsCommonJs(outputFiles, options) {
  const convert = async ({ path, text }) => {
    const { code } = await transform(text, { ...options, format: "cjs", supported: { "dynamic-import": false } });
    writeFileSync(path, code);
  };
  await Promise.all(outputFiles.map(convert));
}
