import type { Command } from "commander";

export function addAdapterCommands(_program: Command): void {}
