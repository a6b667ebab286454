import { printable } from "@postern/protocol";
import type { Command } from "commander";
import { candidates } from "../completion/candidates.ts";
import { SCRIPTS } from "../completion/scripts.ts";
import { print } from "../say.ts";

export async function completion(shell: keyof typeof SCRIPTS): Promise<number> {
  await print(SCRIPTS[shell]);
  return 0;
}

export async function complete(program: Command, words: string[]): Promise<number> {
  const found = candidates(program, words);
  if (found.length > 0) await print(found.map((pair) => pair.map(printable).join("\t")).join("\n"));
  return 0;
}
