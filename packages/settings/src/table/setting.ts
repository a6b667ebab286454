import type * as z from "zod";
import type * as types from "../types.ts";

/** The commands that take a flag from the table. */
export type CommandName =
  | ("run" | "launch" | "exec" | "attach" | "watch" | "compose" | "doctor" | "egress" | "mcp" | "socket")
  | ("config" | "image" | "log" | "diff" | "apply" | "undo" | "allow" | "net" | "ps" | "cancel" | "ping" | "done");

/** What a value of each kind is. Every source adds to a `list` or a `map`; any other value replaces an earlier one. */
export interface Kinds {
  text: string;
  switch: boolean;
  integer: number;
  seconds: number;
  words: string[];
  list: string[];
  map: object;
  object: object;
  /** An object whose members have defaults of their own. */
  group: object;
}

/** A row of the table. Rows are plain data, so that a launch can declare its flags without loading zod. */
export interface Setting {
  kind: keyof Kinds;
  /** A narrower type than the kind's. */
  schema?: (known: typeof types) => z.ZodType;
  default?: unknown;
  help: string;
  /** Its value names files of this machine, and is made absolute. */
  isPath?: true;
  /** As commander takes it. */
  flag?: string;
  /** The flag that turns a switch off, and its help. */
  opposite?: readonly [flag: string, help: string];
  /** The settings whose flags cannot go with this one. */
  conflicts?: readonly string[];
  /** The commands that take the flag. */
  commands?: readonly CommandName[];
  /** `run --help` lists it first. */
  daily?: true;
  /** `POSTERN_` and its name in capitals gives it too. */
  variable?: true;
  /** What parts a list's entries in that variable, if not any comma or space. */
  separator?: RegExp;
  /** Where the config file has it: at the top level, there and in each profile, or under `proxy`. */
  config?: "top" | "profile" | "proxy";
  /** Its name in the config file, where that differs. */
  key?: string;
  /** `--save` keeps it: for all that serves the project, for `run` and `compose`, or for `run` alone. */
  saved?: "sandbox" | "network" | "run";
  /** Picks from a list's entry the part by which a typed one replaces a saved one. The whole entry if absent. */
  identity?: RegExp;
}

export type Section = Record<string, Setting>;

/** The `identity` of `NAME=VALUE`. */
export const BY_NAME = /^[^=]*/;
