// Loads the CLI's chunks with the compiled code that the build stored beside them, if that was for this very Node.
// Compiling and resolving them takes longer than the rest of a launch.
const { existsSync, readFileSync } = require("node:fs");
const { Script } = require("node:vm");

const codeFolder = `${__dirname}/code-${process.version}-${process.arch}`;
const loaded = new Map();

function compile(name, cachedData) {
  const filename = `${__dirname}/${name}`;
  const source = `(function (module, exports, require, __filename, __dirname) {${readFileSync(filename, "utf8")}\n})`;
  return new Script(source, { filename, cachedData });
}

function load(specifier) {
  if (!specifier.startsWith("./")) return require(specifier);
  const name = specifier.slice(2);
  if (!loaded.has(name)) {
    const chunk = { exports: {} };
    loaded.set(name, chunk);
    const code = `${codeFolder}/${name}.bin`;
    const run = compile(name, existsSync(code) ? readFileSync(code) : undefined).runInThisContext();
    run(chunk, chunk.exports, load, `${__dirname}/${name}`, __dirname);
  }
  return loaded.get(name).exports;
}

// The shell script above this file kept it from Node's own start. The proxy, `-e` and child processes still get it.
const { env } = process;
if (env.POSTERN_SET_ASIDE) env.NODE_EXTRA_CA_CERTS = env.POSTERN_SET_ASIDE;
delete env.POSTERN_SET_ASIDE;

module.exports = { codeFolder, compile };
if (require.main === module) load("./main.js");
