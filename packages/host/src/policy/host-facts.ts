export type { HostFacts } from "./specification.ts";
