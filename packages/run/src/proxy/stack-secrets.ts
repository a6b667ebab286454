import { boundSecrets, dotenvFileOf, parseBinding } from "@postern/egress";
import { shellLine, userPath } from "@postern/protocol";
import type { Plan } from "@postern/settings";
import { checkSecretFile } from "./key-exposure.ts";

/** How a stack's proxy gets its secrets. No value is written down. */
export interface StackSecrets {
  /** For `proxy.secrets` in its config. */
  config: Record<string, object>;
  /** To take from the shell that starts the stack. */
  variables: string[];
  /** To mount. A dotenv file may be in the work tree, since no sandbox gets it. */
  files: string[];
  dotenvFiles: string[];
  /** Shell words that set some of the variables. The proxy's container has none of the user's programs. */
  assignments: string;
}

export function stackSecrets(plan: Plan, env: NodeJS.ProcessEnv): StackSecrets {
  const stack: StackSecrets = { config: {}, variables: [], files: [], dotenvFiles: [], assignments: "" };
  for (const [name, { hosts, file, command, dotenv: named }] of boundSecrets(plan)) {
    for (const host of hosts) parseBinding(host);
    const found = named ?? (file || command || env[name]?.trim() ? undefined : dotenvFileOf(name, plan.workspace));
    const dotenv = found && userPath(found, plan.workspace);
    if (dotenv) checkSecretFile(name, dotenv, plan);
    stack.config[name] = { hosts, file, dotenv };
    if (file) stack.files.push(file);
    else if (dotenv) stack.dotenvFiles = [...new Set([...stack.dotenvFiles, dotenv])];
    else stack.variables.push(name);
    if (command) stack.assignments += `${name}="$(${shellLine(["sh", "-c", command])})" `;
  }
  return stack;
}
