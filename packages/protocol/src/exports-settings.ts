export { DocumentError, decodeText, parseConfig, parseDocument } from "./document.ts";
export { userPath } from "./user-path.ts";
export { validate } from "./validate.ts";
