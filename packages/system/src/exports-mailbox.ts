export { Backlog } from "./mailbox/backlog.ts";
export { Notifier, type Subscribe } from "./mailbox/notifier.ts";
export { Tail } from "./mailbox/tail.ts";
