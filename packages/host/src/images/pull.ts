import { debugFailure, PosternError, quote } from "@postern/protocol";
import type { Engine } from "../engine/engine.ts";
import { followProgress } from "./build.ts";
import { findLogin, registryOf } from "./registry-login.ts";

function wayOut(said: string, registry: string, account: string): string {
  if (/toomanyrequests|rate limit/i.test(said)) return `it used ${account}: wait, or \`docker login ${registry}\``;
  if (/x509|certificate/i.test(said)) return `have the engine trust the certificate of ${registry}`;
  if (/dial tcp|no such host|timeout|unreachable|proxyconnect/i.test(said)) {
    return `the engine cannot reach ${registry}: check its network and its own proxy settings`;
  }
  if (/unauthorized|denied|forbidden|auth(entication| credentials)/i.test(said)) {
    return `it used ${account}: check the name, or \`docker login ${registry}\``;
  }
  return "check the name, or `docker pull` or build it first";
}

/** Pulls with the user's login for the image's registry. */
export async function pull(engine: Engine, name: string): Promise<void> {
  engine.notice(`pulling image ${name}`);
  const registry = registryOf(name);
  const { credential: authconfig, account } = await findLogin(registry, process.env, engine.signal);
  try {
    // Without a tag the engine would pull every tag.
    const tagged = /[:@][^/]*$/.test(name) ? name : `${name}:latest`;
    await followProgress(await engine.patient.pull(tagged, { authconfig, abortSignal: engine.signal }), engine.notice);
  } catch (error) {
    engine.signal.throwIfAborted();
    const { message } = engine.failure(`pull the missing image ${quote(name)}`, error);
    throw new PosternError(
      "engine_unavailable",
      `${message}; ${wayOut(message.replaceAll(name, ""), registry, account)}`,
    );
  }
}

/** Whether the image's registry offers it now. The question is short, where a pull that cannot succeed may take long. */
export async function canPull(engine: Engine, name: string, withinMs: number): Promise<boolean> {
  const abortSignal = AbortSignal.any([engine.signal, AbortSignal.timeout(withinMs)]);
  const { credential: authconfig } = await findLogin(registryOf(name), process.env, abortSignal);
  const asking = engine.dial({ path: `/distribution/${name}/json`, authconfig, abortSignal });
  return (await asking.catch(debugFailure("asking a registry"))) !== undefined;
}
