export { forgetMailbox } from "./claims/claims-file.ts";
export { hasWatcher } from "./claims/holders.ts";
export { fateOf, ownIdentity, type ProcessIdentity } from "./claims/process-identity.ts";
export { journalAbandoned } from "./session/abandoned-mailbox.ts";
export { type ServeOptions, serveMailbox } from "./session/serve-mailbox.ts";
