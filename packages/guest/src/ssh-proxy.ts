import { existsSync, readdirSync } from "node:fs";
import { connect } from "node:net";
import { join } from "node:path";
import { pipeline } from "node:stream/promises";
import { debugFailure, messageOf, PosternError, PROXY_PORT, printable, shellLine } from "@postern/protocol";
import { tunnelTo } from "./network/proxy-client.ts";

// The ProxyCommand of ssh in a sandbox. It knows the port, so unlike a look-up it can name the rule that is missing.

const [host = "", port = ""] = process.argv.slice(2);
const authority = `${host.includes(":") ? `[${host}]` : host}:${port}`;

function hasKeys(): boolean {
  const folder = join(process.env.HOME ?? "/", ".ssh");
  const ownKey = existsSync(folder) && readdirSync(folder).some((name) => /^(id_|config$)/.test(name));
  return ownKey || Boolean(process.env.SSH_AUTH_SOCK);
}

async function main(): Promise<void> {
  const server = await tunnelTo(connect({ host: "127.0.0.1", port: PROXY_PORT, allowHalfOpen: true }), authority);
  if (!hasKeys()) console.error("postern: this sandbox has no SSH agent: to use your keys, pass --ssh-agent");
  process.stdin.pipe(server);
  await pipeline(server, process.stdout).catch(debugFailure("the tunnel"));
}

function explain(error: unknown): string {
  if (error instanceof PosternError && error.code !== "not_allowed") return messageOf(error);
  const flags = shellLine(["--allow", authority, ...(hasKeys() ? [] : ["--ssh-agent"])]);
  return `postern: ssh cannot reach ${authority} from this sandbox: run it with ${flags}`;
}

main().then(
  () => process.exit(0),
  (error) => {
    console.error(printable(explain(error)));
    process.exit(1);
  },
);
