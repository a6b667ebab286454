export { keep } from "./run-named.ts";
