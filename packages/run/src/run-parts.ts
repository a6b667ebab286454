export { planParts } from "./lifecycle/parts.ts";
