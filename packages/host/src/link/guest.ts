import { type Hello, type PosternError, printable } from "@postern/protocol";

/** A started guest: a byte stream, a way to kill it, and how it ended. */
export interface Guest {
  hello: Omit<Hello, "kind">;
  /** A harmless command that is sure to exist, for warming a spare guest's code. */
  rehearsal?: string[];
  /** Called once. The stream must never be paused, and a chunk may be reused after the call. */
  read(listener: (chunk: Buffer) => void): void;
  /** Returns how many bytes now wait to be sent. `payload` may be reused after the call. */
  write(header: Buffer, payload: Buffer): number;
  /** Resolves when the stream has ended, with the reason to give if nobody asked for that. */
  ended: Promise<PosternError>;
  /**
   * Resolves once nothing of the sandbox runs any more, or with false when the runner cannot make sure. Never rejects.
   * With `gently`, nothing is wrong with the guest, and the runner may give it a moment to leave.
   */
  kill(gently?: boolean): Promise<boolean>;
  /** For a guest that a later watcher can `rejoin` by this handle. `letGo` closes the stream, and leaves it running. */
  lasting?: { handle: string; letGo(): void };
  /** Whether the same specification would now give another guest, as after a change of its image. */
  outdated?(): Promise<boolean>;
  /** For a runner with no container to kill: a process group began or ended. */
  track?(group: number, alive: boolean): void;
}

const KEPT_CHARACTERS = 4000;
const LAST_WORDS_CHARACTERS = 600;

/** The end of what a program prints. */
export class Output {
  text = "";

  readonly add = (chunk: Buffer): void => {
    this.text = (this.text + chunk.subarray(-KEPT_CHARACTERS).toString()).slice(-KEPT_CHARACTERS);
  };

  /** Empty, or a clause to append to a message. It explains a guest that could not start. */
  get lastWords(): string {
    const words = this.text.slice(-LAST_WORDS_CHARACTERS).trim();
    return words && `; it said: ${printable(words)}`;
  }
}
