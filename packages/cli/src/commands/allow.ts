import { isatty } from "node:tty";
import { EXIT_POSTERN, messageOf, PosternError, printable } from "@postern/protocol";
import { findRun, type LiveProxy, liveProxies, type ProxyChoice, saveRules } from "@postern/run";
import { answerTo } from "../questions.ts";
import { print, say } from "../say.ts";

const OWN_PORT = /^(?:localhost|127\.0\.0\.1|\[::1\]):(\d+)$/i;

/** A rule that was meant for one run must not open the way for the others. */
async function chooseAmong(proxies: LiveProxy[]): Promise<LiveProxy[]> {
  if (proxies.length < 2) return proxies;
  const going = printable(`${proxies.length} runs are going on this work tree`);
  const names = proxies.map(({ name }) => printable(name));
  if (isatty(0) && isatty(2)) {
    const choices = names.map((name, at) => `  ${at + 1}  ${name}\n`).join("");
    const answer = await answerTo(`${going}:\n${choices}Which one? [a number, a name or all] `);
    const chosen = proxies.find(({ name }) => name === answer) ?? proxies.find((_, at) => String(at + 1) === answer);
    if (chosen) return [chosen];
    if (answer === "all") return proxies;
  }
  const message = `${going} (${names.join(", ")}), so nothing was changed: choose one with --name, or pass --all`;
  throw new PosternError("invalid_request", message);
}

export async function allow(
  rules: string[],
  flags: ProxyChoice & { remove?: boolean; save?: boolean; all?: boolean },
): Promise<number> {
  const { remove, save } = flags;
  const running = await liveProxies(flags, say, { orNone: save });
  const [, port] = rules.map((rule) => OWN_PORT.exec(rule)).find(Boolean) ?? [];
  if (port && !remove && (flags.name !== undefined || !flags.control)) {
    const name = running.length === 1 ? running[0]?.name : "NAME";
    const wayOut = save ? `postern run --save --forward ${port}` : `postern port ${name} --forward ${port}`;
    throw new PosternError(
      "invalid_request",
      `inside, localhost is the sandbox itself, so no rule leads to your port ${port}: use \`${wayOut}\``,
    );
  }
  const proxies = flags.all ? running : await chooseAmong(running);
  if (save) {
    const workspace = flags.name === undefined ? flags.workspace : (await findRun(flags.name, say)).workspace;
    const saved = await saveRules(rules, workspace, remove);
    await print(printable(`saved for this project: ${saved.join(", ") || "no rules"}`));
  }
  const changes = proxies.map(async (proxy) => {
    try {
      if (proxy.suspended) {
        await proxy.changeLater({ rules, remove });
        await print(printable(`${proxy.name}: it is suspended, so this takes effect when it resumes`));
        return true;
      }
      const { added, removed, allow, opened } = await proxy.change({ rules, remove });
      const now = `its rules are ${allow.join(", ") || "none"}`;
      if (remove && !save && removed.length === 0) throw new Error(`no such rule to remove: ${now}`);
      const done = remove
        ? `removed ${removed.join(", ") || "nothing"}; ${now}`
        : `allowed ${(added.length > 0 ? added : rules).join(", ")}`;
      await print(printable(`${proxy.name}: ${done}`));
      if (opened) {
        say(
          `the proxy now opens TLS to ${opened.join(", ")}: start again any program inside that refuses its certificate`,
        );
      }
      return true;
    } catch (error) {
      say(`${proxy.name}: ${messageOf(error)}`);
      return false;
    }
  });
  return (await Promise.all(changes)).every(Boolean) ? 0 : EXIT_POSTERN;
}
