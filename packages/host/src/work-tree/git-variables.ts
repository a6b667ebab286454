import { runProgram, VARIABLES } from "@postern/system";

async function askGit(folder: string): Promise<string> {
  const args = ["-C", folder, "config", "-z", "--get-regexp", "^user\\.(name|email)$"];
  return (await runProgram("git", args, { inherit: [VARIABLES.gitConfig], timeout: 5000 })).stdout;
}

/** What git needs to commit in a sandbox: the user's identity, and trust in a tree whatever its owner. */
export async function gitVariables(workspace: string): Promise<Record<string, string>> {
  const config = new Map([
    ["safe.directory", "*"],
    ["user.name", "Postern sandbox"],
    ["user.email", "sandbox@postern.invalid"],
  ]);
  for (const entry of (await askGit(workspace)).split("\0")) {
    const [name, value] = entry.split("\n");
    if (name && value) config.set(name, value);
  }
  const pairs = [...config].flatMap(([name, value], index) => [
    [`GIT_CONFIG_KEY_${index}`, name],
    [`GIT_CONFIG_VALUE_${index}`, value],
  ]);
  return { GIT_CONFIG_COUNT: String(config.size), ...Object.fromEntries(pairs) };
}
