export { type ErrorCode, PosternError } from "@postern/protocol";
export { connect } from "./sdk/connect.ts";
export * from "./sdk/error-classes.ts";
export type * from "./sdk/types/commands.ts";
export type * from "./sdk/types/files.ts";
export type * from "./sdk/types/owners.ts";
export type * from "./sdk/types/sandbox.ts";
