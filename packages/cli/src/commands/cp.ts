export { cp } from "./runs.ts";
