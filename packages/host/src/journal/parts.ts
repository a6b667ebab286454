export { partsOf } from "./layout.ts";
