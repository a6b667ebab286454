import { resolve } from "node:path";
import { PosternError, quote } from "@postern/protocol";
import { UntrustedFolder } from "../untrusted-folder.ts";

/** A path in two parts. Only `root`, which the user chose, may lead through links. A string is all root. */
export interface Location {
  root: string;
  names: string[];
  /** A sandbox may be changing what lies under `root` meanwhile. */
  hostile?: boolean | undefined;
}

export const locationOf = (path: string | Location): Location =>
  typeof path === "string" ? { root: path, names: [] } : path;

export const pathOf = ({ root, names }: Location): string => resolve(root, ...names);

export const openRoot = ({ root, hostile = false }: Location): UntrustedFolder =>
  new UntrustedFolder(root, { hostile });

export const entryFault = (code: string, entry: string, fault: string): PosternError =>
  new PosternError(code, `${quote(entry)} in the folder ${fault}`);

/** Notes on an error which entry met it. The innermost entry stands. */
export const atEntry = (error: unknown, entry: string): unknown =>
  entryOf(error) === undefined ? Object.assign(Object(error), { entry }) : error;

/** The path, relative to the folder, at which packing or unpacking failed. */
export const entryOf = (error: unknown): string | undefined => Object(error).entry;
