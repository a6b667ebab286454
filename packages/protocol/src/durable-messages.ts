// What a watcher and a guest that can outlive it say beside the usual. docs/architecture.md describes the whole.

/**
 * A guest may meet a watcher of another build. Raise this when a frame or message changes so that either could misread
 * the other. A watcher resumes only a guest of its own number.
 */
export const LINK_VERSION = 1;

/** Where a durable guest waits for the next watcher. The name is abstract, so that no command can delete it. */
export const REJOIN_SOCKET = "\0postern-guest";

/** From now on the guest outlasts its stream by this long. With 0 it leaves at the stream's end, like any other. */
export interface Endure {
  kind: "endure";
  orphanMs: number;
}

/** The guest stops and forgets the durable work of every request but these. */
export interface Forget {
  kind: "forget";
  except: number[];
}

/** Makes a piece of work durable. The first opening with this `n` starts it, and each later one takes it over. */
export interface Keep {
  n: number;
  /** How much of each stream the mailbox has. The guest sends from there on. */
  stdout: number;
  stderr: number;
  /** The guest holds the work to this itself, in case no watcher is there at the time. */
  timeoutMs: number;
}

/** The input that follows comes from this request's `.in`. */
export interface InputFrom {
  type: "from";
  n: number;
}

/** By request number, how many bytes of its `.in` durable work has received. */
export type InputTaken = Record<number, number>;
