import { expandRules, formatRule, type RulesChange, type RulesChanged } from "@postern/egress";
import { PosternError, quote, userPath } from "@postern/protocol";
import { layOver, notSaved, readSaved, resolvePlan, savedPlace, storable, writeSaved } from "@postern/settings";
import { ask, leave } from "../control/ask.ts";
import { findRun, isSuspended, liveRuns } from "../runs/find-runs.ts";
import type { NetEvent, NetRequest } from "./proxy-requests.ts";

export interface ProxyChoice {
  name?: string | undefined;
  /** The control socket of a `postern egress`. */
  control?: string | undefined;
  workspace?: string | undefined;
}

/** A running proxy, as the user's other commands reach it. */
export class LiveProxy {
  readonly name: string;
  /** By Ctrl-Z, so it answers nothing for now. */
  readonly suspended: boolean;
  readonly #path: string;

  constructor(name: string, path: string, suspended = false) {
    this.name = name;
    this.suspended = suspended;
    this.#path = path;
  }

  change(request: RulesChange): Promise<RulesChanged> {
    return ask(this.#path, { op: "allow", ...request });
  }

  /** For a suspended run. Only it knows its sets, so their names cannot be checked here. */
  async changeLater(request: RulesChange): Promise<void> {
    await expandRules(
      request.rules.filter((rule) => !rule.startsWith("@")),
      {},
      {},
    );
    await leave(this.#path, { op: "allow", ...request });
  }

  decline(rule: string): Promise<unknown> {
    return ask(this.#path, { op: "decline", rule });
  }

  /** With `follow`, it rejects with `interrupted` when the proxy ends or `signal` aborts. */
  async show(request: NetRequest, onEvent: (event: NetEvent) => void, signal?: AbortSignal): Promise<unknown> {
    if (this.suspended) throw new PosternError("unsupported", "it is suspended: resume it with fg, and ask again");
    return ask(this.#path, { op: "net", ...request }, { onEvent, signal });
  }
}

/** The proxy that was named, or else those of the runs on this work tree. Throws `not_found` for none, unless `orNone`. */
export async function liveProxies(
  { name, control, workspace = "." }: ProxyChoice,
  notice: (message: string) => void,
  { orNone = false } = {},
): Promise<LiveProxy[]> {
  if (control && name === undefined) return [new LiveProxy("egress", userPath(control))];
  const runs = name === undefined ? liveRuns(userPath(workspace)) : [await findRun(name, notice)];
  if (runs.length > 0 || orNone) return runs.map((run) => new LiveProxy(run.name, run.folder.socket, isSuspended(run)));
  throw new PosternError(
    "not_found",
    `nothing is running on ${quote(userPath(workspace))}: name a run with --name, or see the last one with \`postern log last --summary\``,
  );
}

/** One spelling of a rule, so that `Example.com` takes back `example.com`. */
const spelling = async (rule: string): Promise<string> =>
  rule.startsWith("@") ? rule : (await expandRules([rule], {}, {})).map(formatRule).join();

/** Adds rules to the project's saved ones, or removes them. Gives those that are saved now. */
export async function saveRules(rules: string[], workspace: string | undefined, remove = false): Promise<string[]> {
  const place = savedPlace(workspace);
  const { config } = readSaved(place);
  const { sets } = resolvePlan("allow", { config });
  if (!remove) await expandRules(storable({ allow: rules }, place, process.env).allow ?? [], sets, process.env);
  const given = await Promise.all(rules.map(spelling));
  const saved = readSaved(place);
  const known = await Promise.all((saved.allow ?? []).map(spelling));
  const others = saved.allow?.filter((_, at) => !given.includes(known[at] ?? "")) ?? [];
  const missing = rules.find((_, at) => !known.includes(given[at] ?? ""));
  if (remove && missing !== undefined) throw notSaved(missing, saved.allow);
  const all = layOver({ ...saved, allow: others }, remove ? {} : { allow: rules });
  writeSaved(place, all);
  return all.allow ?? [];
}
