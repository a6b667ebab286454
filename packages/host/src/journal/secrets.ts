export { MASK } from "@postern/system";
export { hostSecrets } from "./summary.ts";
