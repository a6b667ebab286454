import { writeSync } from "node:fs";
import { Socket } from "node:net";
import { codeOf, debugFailure } from "@postern/protocol";

/** A child's stdin. `taken` is called once the chunk no longer takes up memory here. */
export interface Input {
  write(chunk: Buffer, taken: () => void): void;
  end(): void;
  close(): void;
}

export function pipeInput(fd: number): Input {
  // A command may stop reading at any time. What it did not take is never acknowledged, which stops the flow.
  const socket = new Socket({ fd, readable: false, writable: true }).on("error", debugFailure("writing to stdin"));
  return {
    write: (chunk, taken) => void socket.write(chunk, (error) => error || taken()),
    end: () => void socket.write("", () => socket.destroy()),
    close: () => void socket.destroy(),
  };
}

const RETRY_MS = 2;
const END_OF_FILE = "\x04";

/** Writes by hand, because libuv makes writes to a terminal's master side block the whole process. */
export function terminalInput(fd: number): Input {
  const queue: { chunk: Buffer; taken(): void }[] = [];
  let retry: NodeJS.Timeout | undefined;
  let atLineStart = true;

  function flush(): void {
    retry = undefined;
    for (let next = queue[0]; next; next = queue[0]) {
      try {
        next.chunk = next.chunk.subarray(writeSync(fd, next.chunk));
      } catch (error) {
        if (codeOf(error) === "EAGAIN") retry = setTimeout(flush, RETRY_MS);
        return;
      }
      if (next.chunk.length === 0) queue.shift()?.taken();
    }
  }

  function write(chunk: Buffer, taken: () => void): void {
    queue.push({ chunk, taken });
    atLineStart = chunk.at(-1) === 0x0a || chunk.at(-1) === 0x0d;
    if (!retry) flush();
  }

  return {
    write,
    // In the middle of a line the first Ctrl-D only hands that line over.
    end: () => write(Buffer.from(END_OF_FILE.repeat(atLineStart ? 1 : 2)), () => {}),
    close: () => clearTimeout(retry),
  };
}
