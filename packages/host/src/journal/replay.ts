export { replay } from "./observer.ts";
