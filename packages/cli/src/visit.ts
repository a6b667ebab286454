export { attachTo as visit } from "./attachment.ts";
