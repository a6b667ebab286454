// Loads each of the CLI's chunks when it is first used, with the compiled code that the build stored beside it, if that
// was for this very Node. Compiling and resolving them all takes longer than the rest of a launch.
const { existsSync, readFileSync } = require("node:fs");
const { Script } = require("node:vm");

/** A process that lasts loads the rest after this long, so that an upgrade cannot take a chunk from under it. */
const LOAD_REST_MS = 5000;
const OPENING = Buffer.from("(function (module, exports, require, __filename, __dirname) {");
const CLOSING = Buffer.from("\n})");

const codeFolder = `${__dirname}/code-${process.version}-${process.arch}`;
const chunks = new Map();
const unloaded = new Set();

function compile(name, cachedData) {
  const filename = `${__dirname}/${name}`;
  return new Script(Buffer.concat([OPENING, readFileSync(filename), CLOSING]).toString(), { filename, cachedData });
}

function load(name) {
  const exports = Object.setPrototypeOf(chunks.get(name), Object.prototype);
  unloaded.delete(name);
  const code = `${codeFolder}/${name}.bin`;
  const run = compile(name, existsSync(code) ? readFileSync(code) : undefined).runInThisContext();
  run({ exports }, exports, requireLater, `${__dirname}/${name}`, __dirname);
  return exports;
}

/** Chunks read each other's exports where they use them, and the first such read loads the chunk. */
function requireLater(specifier) {
  if (!specifier.startsWith("./")) return require(specifier);
  const name = specifier.slice(2);
  if (!chunks.has(name)) {
    chunks.set(name, Object.create(new Proxy({}, { get: (_, key) => load(name)[key] })));
    unloaded.add(name);
  }
  return chunks.get(name);
}

function loadRest() {
  for (const name of unloaded) load(name);
}

// The shell script above this file kept it from Node's own start. The proxy, `-e` and child processes still get it.
const { env } = process;
if (env.POSTERN_SET_ASIDE) env.NODE_EXTRA_CA_CERTS = env.POSTERN_SET_ASIDE;
delete env.POSTERN_SET_ASIDE;

module.exports = { codeFolder, compile };
if (require.main === module) {
  setTimeout(loadRest, LOAD_REST_MS).unref();
  requireLater("./main.js");
  load("main.js");
}
