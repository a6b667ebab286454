import { join } from "node:path";
import { codeOf, messageOf, PosternError, quote } from "@postern/protocol";

const FAULTS: Record<string, [code: string, fault: string]> = {
  ENOENT: ["no_such_file", "does not exist: check the path"],
  EISDIR: ["not_a_file", "is a folder: name a file"],
  ENXIO: ["not_a_file", "is a FIFO, socket or device: name a plain file"],
  ENOTDIR: ["not_a_folder", "is, or leads through, a file where a folder is needed: check the path"],
  EEXIST: ["not_a_folder", "is, or leads through, a file where a folder is needed: check the path"],
  EACCES: ["permission_denied", "is closed to the sandbox's user: change its permissions"],
  EPERM: ["permission_denied", "is closed to the sandbox's user: change its permissions"],
  EROFS: ["permission_denied", "is read-only by the host's policy: choose another path"],
  EBUSY: ["permission_denied", "is held in place by the host's policy: choose another path"],
  ENOTEMPTY: ["file_error", "is a folder that is not empty: remove it first"],
  ENOSPC: ["disk_full", "is on a full disk: free some space"],
  EDQUOT: ["disk_full", "is on a full disk: free some space"],
  ELOOP: ["path_refused", "leads through a loop of links: mend them"],
  ENAMETOOLONG: ["invalid_request", "has too long a name: shorten it"],
};

export const pathFault = (code: string, path: string, fault: string): PosternError =>
  new PosternError(code, `path ${quote(path)} ${fault}`);

/** Words a system error in terms of the path that the launcher wrote. */
export function fileFailure(error: unknown, path: string): PosternError {
  if (error instanceof PosternError) return error;
  // Packing and unpacking say which entry of the folder failed.
  const { entry, syscall } = Object(error);
  // Node's recursive mkdir reports a read-only place as a missing one.
  const cause = syscall === "mkdir" && codeOf(error) === "ENOENT" ? "EROFS" : codeOf(error);
  const [code, fault] = FAULTS[cause ?? ""] ?? ["file_error", `could not be used: ${messageOf(error)}`];
  return pathFault(code, entry ? join(path, entry) : path, fault);
}

export const systemError = (code: string): Error => Object.assign(new Error(code), { code });
