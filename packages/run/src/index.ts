export * from "./exports-install.ts";
export * from "./exports-proxy.ts";
export * from "./exports-run.ts";
export * from "./exports-settings.ts";
export * from "./exports-system.ts";
