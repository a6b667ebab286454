export { ls } from "./runs.ts";
