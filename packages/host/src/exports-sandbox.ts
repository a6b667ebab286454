export { removeContainers } from "./engine/containers.ts";
export { findEndpoint } from "./engine/endpoint.ts";
export { hasOwnKernel } from "./engine/traits.ts";
export type { GuestLink } from "./link/guest-link.ts";
export { giveTo } from "./record/homes.ts";
export { TemporaryFolders } from "./record/temporary-folders.ts";
export type { Runner } from "./runners/runner.ts";
export { RUNTIME_NODE } from "./runtime/runtime.ts";
export { Host, type HostOptions, openHost } from "./session/host.ts";
