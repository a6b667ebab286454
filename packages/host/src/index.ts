export * from "./exports-install.ts";
export * from "./exports-mailbox.ts";
export * from "./exports-sandbox.ts";
export * from "./exports-terminal.ts";
