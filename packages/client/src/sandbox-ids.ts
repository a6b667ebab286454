export { holderOf, sandboxId } from "./listing.ts";
