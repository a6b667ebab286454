import { once } from "node:events";
import { lchown, lstat, mkdir, rm, stat } from "node:fs/promises";
import { connect, type Server } from "node:net";
import { dirname } from "node:path";
import { codeOf, messageOf, PosternError, printable, quote, tolerate, userPath } from "@postern/protocol";
import { sharedWith } from "./mailbox/folder.ts";

// The kernel's field holds 108 bytes (104 on macOS) with the final zero, and a longer path would be cut silently.
const MAX_PATH_BYTES = process.platform === "linux" ? 107 : 103;

/** A unix socket fails a connection that finds its queue full, so the queue must hold a whole burst. */
export const BACKLOG = 4096;

const STICKY = 0o1000;
const MODES = { nobody: 0o600, group: 0o660, everyone: 0o666 };

/** As for a mailbox, the folder's mode asks for sharing. A sticky one, such as /tmp, is open with nobody asking. */
const modeIn = (folderMode: number): number =>
  MODES[(folderMode & STICKY ? undefined : sharedWith(folderMode)) ?? "nobody"];

/** The socket has its mode from the start. With a chmod afterwards, someone could connect first. */
function bind(server: Server, path: string, mode: number): Promise<unknown> {
  const before = process.umask(0o777 & ~mode);
  try {
    return once(server.listen({ path, backlog: BACKLOG }), "listening");
  } finally {
    process.umask(before);
  }
}

const refusal = (path: string, fault: string) =>
  new PosternError("invalid_config", `the socket ${quote(path)} ${fault}`);

async function removeIfStale(path: string): Promise<void> {
  if (!(await lstat(path)).isSocket())
    throw refusal(path, "is taken by something else: move it, or choose another path");
  const probe = connect({ path });
  const fault = await once(probe, "connect").then(
    () => undefined,
    (error) => error,
  );
  probe.destroy();
  if (!fault || codeOf(fault) === "EAGAIN") throw refusal(path, "is in use: stop its server, or choose another path");
  if (codeOf(fault) !== "ECONNREFUSED" && codeOf(fault) !== "ENOENT") throw fault;
  await rm(path, { force: true });
}

/**
 * Listens on a unix socket, for this user alone or for those with whom its folder is shared. A stale socket is
 * replaced; nothing else is.
 */
export async function listenOn(server: Server, given: string, users: "owner" | "folder's users"): Promise<void> {
  if (!given) throw new PosternError("invalid_config", "the socket's path is empty: name one");
  // Node takes a name made of digits for a port.
  const path = given.startsWith("~/") ? userPath(given) : given.includes("/") ? given : `./${given}`;
  const bytes = Buffer.byteLength(path);
  if (bytes > MAX_PATH_BYTES) {
    throw refusal(given, `is ${bytes} bytes long, and a socket's path ends at ${MAX_PATH_BYTES}: choose a shorter one`);
  }
  try {
    await mkdir(dirname(path), { recursive: true });
    const folder = await stat(dirname(path));
    const mode = users === "owner" ? 0o600 : modeIn(folder.mode);
    await bind(server, path, mode).catch(async (error) => {
      tolerate("EADDRINUSE")(error);
      await removeIfStale(path);
      await bind(server, path, mode);
    });
    // Only root can give it to the folder's owner, and only a member to its group.
    const owner = process.getuid?.() === 0 ? folder.uid : -1;
    if (users !== "owner") await lchown(path, owner, folder.gid).catch(tolerate("EPERM", "EINVAL"));
  } catch (error) {
    if (error instanceof PosternError) throw error;
    throw refusal(given, `cannot be made (${printable(messageOf(error))}): choose a folder that this user can write`);
  }
}
