import { PosternError, quote } from "@postern/protocol";

export const entryFault = (code: string, entry: string, fault: string): PosternError =>
  new PosternError(code, `${quote(entry)} in the folder ${fault}`);

/** Notes on an error which entry met it. The innermost entry stands. */
export const atEntry = (error: unknown, entry: string): unknown =>
  entryOf(error) === undefined ? Object.assign(Object(error), { entry }) : error;

/** The path, relative to the folder, at which packing or unpacking failed. */
export const entryOf = (error: unknown): string | undefined => Object(error).entry;
