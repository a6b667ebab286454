import * as fs from "node:fs";
import { connect, type NetConnectOpts, type OnReadOpts, type Socket } from "node:net";
import { tmpdir } from "node:os";
import { basename, dirname, join } from "node:path";
import { debugFailure, PosternError, quote } from "@postern/protocol";
import { HAS_PROC } from "./paths.ts";

const MAX_PATH_BYTES = 103;
const O_PATH = 0o10000000;

/**
 * The address at which to bind or dial the socket at `path`, which is good until `owner` closes. An address holds about
 * a hundred bytes, so on Linux a longer path is reached through its open folder.
 */
export function socketAddress(path: string, owner: NodeJS.EventEmitter): string {
  if (Buffer.byteLength(path) <= MAX_PATH_BYTES) return path.includes("/") ? path : `./${path}`;
  if (!HAS_PROC) {
    const fault = `is longer than a socket's path may be (${MAX_PATH_BYTES} bytes)`;
    throw new PosternError("invalid_config", `${quote(path)} ${fault}: set XDG_STATE_HOME to a shorter folder`);
  }
  const folder = fs.openSync(dirname(path), "r");
  owner.once("close", () => fs.closeSync(folder));
  return `/proc/self/fd/${folder}/${basename(path)}`;
}

const isLoneSocket = (stats: fs.Stats): boolean => stats.isSocket() && stats.nlink <= 1;

// Node connects before this returns, so the path need not last.
const dial = (path: string): Socket => connect({ path, allowHalfOpen: true });

function byDescriptor(path: string): Socket | undefined {
  const fd = fs.openSync(path, O_PATH | fs.constants.O_NOFOLLOW);
  try {
    return isLoneSocket(fs.fstatSync(fd)) ? dial(`/proc/self/fd/${fd}`) : undefined;
  } finally {
    fs.closeSync(fd);
  }
}

/** A second name, in a folder that nobody else can write, cannot be swapped between the check and the call. */
function bySecondName(path: string): Socket | undefined {
  const seen = fs.lstatSync(path);
  if (!isLoneSocket(seen)) return undefined;
  const own = join(fs.mkdtempSync(join(tmpdir(), "postern-")), "socket");
  try {
    fs.linkSync(path, own);
    const held = fs.lstatSync(own);
    return held.isSocket() && held.ino === seen.ino ? dial(own) : undefined;
  } finally {
    fs.rmSync(dirname(own), { recursive: true });
  }
}

/** A half-open connection to a socket in a folder that someone else can write. Undefined for a link of either kind. */
export function dialWithoutLinks(path: string): Socket | undefined {
  try {
    return HAS_PROC ? byDescriptor(path) : bySecondName(path);
  } catch (error) {
    return debugFailure("dialling a socket")(error);
  }
}

let sharedBuffer: Buffer | undefined;

/**
 * Has `make` construct a socket whose `data` is valid only until its listener returns. A new buffer for each read
 * would have the garbage collector take as much time as the copying.
 */
export function readingInPlace(make: (onread: OnReadOpts) => Socket): Socket {
  sharedBuffer ??= Buffer.allocUnsafeSlow(BULK_BYTES);
  const buffer = sharedBuffer;
  const callback = (length: number) => {
    socket.emit("data", buffer.subarray(0, length));
    return true;
  };
  const socket = make({ buffer, callback });
  return socket;
}

const USUAL_BYTES = 64 * 1024;
const BULK_BYTES = 512 * 1024;
const LEAST_BYTES = 16 * 1024;

/** Like `net.connect`, but a download is read in large pieces. Node's own 64 KiB would take half as long again. */
export function connectForBulk(options: NetConnectOpts): Socket {
  let room = Buffer.alloc(0);
  let inBulk = false;
  const socket = connect({
    ...options,
    onread: {
      buffer() {
        if (room.length < LEAST_BYTES) room = Buffer.allocUnsafeSlow(inBulk ? BULK_BYTES : USUAL_BYTES);
        return room;
      },
      // No byte of a buffer is used twice, so a reader may keep what it gets.
      callback(length): boolean {
        const chunk = room.subarray(0, length);
        room = room.subarray(length);
        inBulk = room.length === 0 || length >= USUAL_BYTES;
        return socket.push(chunk);
      },
    },
  });
  return socket;
}
