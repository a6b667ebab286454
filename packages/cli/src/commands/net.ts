import { logLine } from "@postern/egress";
import { codeOf, EXIT_POSTERN, messageOf } from "@postern/protocol";
import { type LiveProxy, liveProxies, type NetEvent, type ProxyChoice } from "@postern/run";
import { eventText } from "../net-wording.ts";
import { Prompter } from "../questions.ts";
import { say } from "../say.ts";
import { untilStopped } from "../stop-signal.ts";

type NetFlags = ProxyChoice & { follow?: boolean; ask?: boolean; json?: boolean };

export async function net(flags: NetFlags): Promise<number> {
  const { ask, json } = flags;
  const follow = flags.follow || ask;
  const proxies = await liveProxies(flags, say);
  const over = new AbortController();
  process.stdout.on("error", () => over.abort());
  const prompter = ask ? new Prompter(() => over.abort()) : undefined;
  const write = (text: string) => (prompter ? prompter.print(text) : process.stdout.write(`${text}\n`));

  const watch = async (proxy: LiveProxy, signal: AbortSignal) => {
    const onEvent = (event: NetEvent) => {
      const text = json ? logLine({ run: proxy.name, ...event }) : eventText(event, proxy.name, proxies.length > 1);
      if (text) write(text);
      prompter?.take(proxy, event);
    };
    try {
      await proxy.show({ follow, ask }, onEvent, AbortSignal.any([signal, over.signal]));
    } catch (error) {
      if (follow && codeOf(error) === "interrupted") return true;
      say(`${proxy.name}: ${messageOf(error)}`);
      return false;
    } finally {
      prompter?.forget(proxy);
    }
    return true;
  };
  return untilStopped(async (signal) => {
    const shown = await Promise.all(proxies.map((proxy) => watch(proxy, signal)));
    prompter?.close();
    await new Promise((resolve) => process.stdout.write("", resolve));
    return shown.every(Boolean) ? 0 : EXIT_POSTERN;
  });
}
