export { entryOf } from "./archive/failures.ts";
export type { Location } from "./archive/location.ts";
export { openFile, saveFile } from "./archive/one-file.ts";
export { packFolder } from "./archive/pack.ts";
export { type UnpackLimits, unpackInto } from "./archive/unpack.ts";
export { connectForBulk } from "./bulk-socket.ts";
export { withLock } from "./lock.ts";
export { Folder, IrregularFile, isPlain, isShareFault, writeAll } from "./mailbox/folder.ts";
export { readHostFile } from "./mailbox/host-file.ts";
export { OpenFolder } from "./open-folder.ts";
export { findTop, HAS_PROC, isWithin, realPath, userFolder } from "./paths.ts";
export {
  fateOf,
  ownIdentity,
  type ProcessFacts,
  type ProcessIdentity,
  processFacts,
  processWorld,
} from "./processes.ts";
export {
  findProgram,
  type ProgramOptions,
  type ProgramResult,
  runProgram,
  runProgramSync,
  runSystemTool,
  startProgram,
  startUserCommand,
  VARIABLES,
} from "./programs.ts";
export { dialWithoutLinks, socketAddress } from "./sockets.ts";
export {
  DamagedFile,
  parseStored,
  readStored,
  readStoredIfWhole,
  type StoredFormat,
  setAside,
  writeStored,
  writeWhole,
} from "./stored-file.ts";
export { markWritable, openOutputFile } from "./writable-folders.ts";
