export { entryOf, type Location } from "./archive/location.ts";
export { openFile, packFolder } from "./archive/pack.ts";
export { saveFile, unpackInto } from "./archive/unpack.ts";
export { isShareFault } from "./folder-handle.ts";
export { BACKLOG, listenOn } from "./listen.ts";
export { isLocked, tryLock, withLock } from "./lock.ts";
export { Backlog } from "./mailbox/backlog.ts";
export { Folder, IrregularFile, isPlain, readHostFile, sharedWith, writeAll } from "./mailbox/folder.ts";
export { Notifier, type Subscribe } from "./mailbox/notifier.ts";
export { Tail } from "./mailbox/tail.ts";
export { findTop, HAS_PROC, isWithin, makeOwnFolder, namesIn, realPath, shareOwner, userFolder } from "./paths.ts";
export {
  fateOf,
  ownIdentity,
  type ProcessIdentity,
  parseStat,
  processFacts,
  processWorld,
} from "./processes.ts";
export {
  findProgram,
  runProgram,
  runSystemTool,
  startProgram,
  startUserCommand,
  VARIABLES,
} from "./programs.ts";
export { findSecrets, MASK, Masker, mask, maskCommand, maskValue } from "./secret-masker.ts";
export {
  dotenvValues,
  PLACEHOLDER_MARK,
  placeholderFor,
  placeholdersIn,
  readDotenvFiles,
  type Slot,
  slotsIn,
  withPlaceholdersAt,
} from "./secret-placeholders.ts";
export {
  commandLooksSecret,
  credentialsIn,
  holdsCredential,
  isCredentialsFile,
  isDotenvFile,
  isExampleFile,
  isLoginFile,
  isSecretFile,
  isSecretName,
  looksRandom,
  looksSecret,
} from "./secrets.ts";
export { connectForBulk, dialWithoutLinks, readingInPlace, socketAddress } from "./sockets.ts";
export {
  parseStored,
  readStored,
  readStoredIfWhole,
  type StoredFormat,
  setAside,
  writeStored,
  writeWhole,
} from "./stored-file.ts";
export { GONE, UntrustedFolder } from "./untrusted-folder.ts";
export { markWritable, openInputFile, openOutputFile, PathChecker } from "./writable-folders.ts";
