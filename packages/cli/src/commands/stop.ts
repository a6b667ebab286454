export { stop } from "./runs.ts";
