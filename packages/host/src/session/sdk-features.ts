import type { Settings } from "@postern/settings";

const FILE_ACTIONS = ["writeMany", "append", "exists", "rename", "copy", "pack", "unpack"];

/** What `host.json` announces for commands and files in an open sandbox. */
export const sdkFeatures = ({ runner, localFileRoots }: Settings): string[] => [
  "defaults",
  "merge-stderr",
  "pid",
  "file-base64",
  ...FILE_ACTIONS.map((action) => `file-${action}`),
  ...(runner !== "local" || localFileRoots ? ["file-roots"] : []),
];
