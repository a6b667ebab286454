import { EXIT_POSTERN, messageOf, printable } from "@postern/protocol";
import { findRun, liveProxies, type ProxyChoice, saveRules } from "@postern/run";
import { print, say } from "../say.ts";

export async function allow(
  rules: string[],
  flags: ProxyChoice & { remove?: boolean; save?: boolean },
): Promise<number> {
  const { remove, save } = flags;
  if (save) {
    const workspace = flags.name === undefined ? flags.workspace : (await findRun(flags.name, say)).workspace;
    const saved = await saveRules(rules, workspace, remove);
    await print(printable(`saved for this project: ${saved.join(", ") || "no rules"}`));
  }
  const changes = (await liveProxies(flags, say, { orNone: save })).map(async (proxy) => {
    try {
      if (proxy.suspended) {
        await proxy.changeLater({ rules, remove });
        await print(printable(`${proxy.name}: it is suspended, so this takes effect when it resumes`));
        return true;
      }
      const { added, removed, allow } = await proxy.change({ rules, remove });
      const now = `its rules are ${allow.join(", ") || "none"}`;
      if (remove && !save && removed.length === 0) throw new Error(`no such rule to remove: ${now}`);
      const done = remove
        ? `removed ${removed.join(", ") || "nothing"}; ${now}`
        : `allowed ${(added.length > 0 ? added : rules).join(", ")}`;
      await print(printable(`${proxy.name}: ${done}`));
      return true;
    } catch (error) {
      say(`${proxy.name}: ${messageOf(error)}`);
      return false;
    }
  });
  return (await Promise.all(changes)).every(Boolean) ? 0 : EXIT_POSTERN;
}
