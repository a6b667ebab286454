export { type ErrorCode, PosternError } from "@postern/protocol/errors";
