export { port } from "./runs.ts";
