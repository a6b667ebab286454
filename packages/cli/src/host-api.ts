export { PosternError } from "@postern/protocol/errors";
