export { Backlog } from "./mailbox/backlog.ts";
export { Notifier, type Subscribe } from "./mailbox/notifier.ts";
export { sharedWith } from "./mailbox/sharing.ts";
export { Tail } from "./mailbox/tail.ts";
