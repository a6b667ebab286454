export { jsonLine } from "./entry.ts";
