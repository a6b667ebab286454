// What the build does to libraries, so that a command loads only those parts of them that it uses.

const NOT_BUILT = 'module.exports = () => { throw new Error("BuildKit sessions and SSH are not in this build"); };';

/** For a file under node_modules: pairs of what it has, and what takes its place. */
const EDITS = {
  // gRPC and SSH, which Postern does not use, are most of dockerode's start-up time.
  "dockerode/lib/session.js": [[/.*/s, NOT_BUILT]],
  "dockerode/lib/buildkit.js": [[/.*/s, NOT_BUILT]],
  "docker-modem/lib/ssh.js": [[/.*/s, NOT_BUILT]],
  // These pack a build's context, which Postern gives it as a stream.
  "dockerode/lib/util.js": [[/^(var (DockerIgnore|tar|zlib)) = .*/gm, "$1;"]],
  "docker-modem/lib/http.js": [["require('https')", "{ request: (...given) => require('https').request(...given) }"]],
  "docker-modem/lib/http_duplex.js": [["require('readable-stream')", "require('stream')"]],
  // It formats every call's options for its log, even when that is off.
  "docker-modem/lib/modem.js": [
    ["require('debug')('modem')", "require('util').debuglog('modem')"],
    ["debug('Sending: ", "debug.enabled && debug('Sending: "],
  ],
  // This is for subcommands that are other programs. Postern has none, and it is a tenth of a launch.
  "commander/lib/command.js": [["require('node:child_process')", "{}"]],
  // Only its raw events are used, and it would work out for each of them that the file is ignored.
  "chokidar/backend.js": [
    [/(rawRelativePath, \{ watchedPath: subscriber\.watchedPath \}\);\s*\})\s*subscriber\.publish\(trigger\);/, "$1"],
  ],
  "write-file-atomic/lib/index.js": [
    // Around each write it would add and remove a handler for every signal, none of which can run during a synchronous one.
    ["const { onExit } = require('signal-exit')", "const onExit = () => () => {}"],
    // The thread's id only salts a draft's name, and takes a millisecond to load.
    ["require('worker_threads')", "{ threadId: Math.random() }"],
  ],
  // Generating a parser for each schema costs more than it saves in all of a run.
  "zod/v4/core/core.js": [
    ["(_a = globalThis).__zod_globalConfig ?? (_a.__zod_globalConfig = {});", ""],
    ["globalConfig = globalThis.__zod_globalConfig", "globalConfig = { jitless: true }"],
  ],
};

/** A CommonJS library runs when the module that imports it does. Behind a module in its own chunk, it runs when used. */
const DEFERRED = "\0deferred-picomatch";

export const trimmedLibraries = {
  name: "trimmed-libraries",
  resolveId: {
    filter: { id: /^picomatch$/ },
    handler: (_, importer) => (importer === DEFERRED ? undefined : DEFERRED),
  },
  load: { filter: { id: /^\0deferred/ }, handler: () => 'import library from "picomatch"; export default library;' },
  transform: {
    filter: { id: Object.keys(EDITS).map((file) => `**/node_modules/${file}`) },
    handler(code, id) {
      const [file, edits] = Object.entries(EDITS).find(([file]) => id.endsWith(`/${file}`));
      return edits.reduce((text, [from, to]) => {
        const edited = text.replace(from, to);
        if (edited === text) throw new Error(`${file} no longer has ${from}: update scripts/libraries.js`);
        return edited;
      }, code);
    },
  },
};

/** The parts of libraries that most commands never call. The CLI loads a chunk when it is first used. */
export const LIBRARY_CHUNKS = Object.entries({
  "zod-core": /node_modules\/zod\/v4\/core\/(?!to-json-schema|json-schema|index)/,
  "json-schema": /node_modules\/zod\/v4\/core\/(to-json-schema|json-schema)/,
  picomatch: /(node_modules\/|deferred-)picomatch/,
  jsonc: /node_modules\/jsonc-parser\//,
  diff: /node_modules\/diff\//,
}).map(([name, test]) => ({ name, test }));
