export { DocumentError, decodeText, parseDocument } from "./document.ts";
export { userPath } from "./user-path.ts";
export { validate } from "./validate.ts";
