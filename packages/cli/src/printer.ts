export { Printer } from "./say.ts";
