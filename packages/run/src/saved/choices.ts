import { parseForward, parsePublication } from "../ports/mappings.ts";

/** The flags of `postern run` that can be saved, by the kind of their values. `command` is what follows `--`. */
export const LASTING = {
  texts: [
    ...(["agent", "provider", "budget", "image", "profile", "home", "workPath", "runner", "config"] as const),
    ...(["upstreamProxy", "egressLog", "workdir", "whoami"] as const),
  ],
  switches: ["temporaryHome", "gitAuth", "gitForce", "sshAgent", "snapshot"],
  numbers: ["timeout"],
  lists: ["allow", "route", "publish", "forward", "hide", "addHost", "limit", "env", "ca", "command"],
} as const;

type Of<Kind extends keyof typeof LASTING, Value> = { [Name in (typeof LASTING)[Kind][number]]?: Value };

export type Choices = Of<"texts", string> & Of<"switches", boolean> & Of<"numbers", number> & Of<"lists", string[]>;
export type ChoiceName = keyof Choices;

export const CHOICE_NAMES: ChoiceName[] = Object.values(LASTING).flat();

export const flagName = (name: string): string => name.replace(/[A-Z]/g, "-$&").toLowerCase();

export const nameOf = (assignment: string): string => assignment.replace(/=.*/s, "");

const IDENTITIES: { [Name in ChoiceName]?: (entry: string) => string } = {
  route: nameOf,
  limit: nameOf,
  env: nameOf,
  publish: (entry) => String(parsePublication(entry).port),
  forward: (entry) => String(parseForward(entry).port),
};

/** What makes two entries of a list rivals: the variable's name, or the port inside. */
export const identityOf = (name: ChoiceName, entry: string): string => IDENTITIES[name]?.(entry) ?? entry;

/** The choices among `flags`, in a fixed order, with none that is undefined or an empty list. */
export function choicesIn(flags: { [Name in ChoiceName]?: unknown }): Choices {
  const isSet = (value: unknown) => (Array.isArray(value) ? value.length > 0 : value !== undefined);
  return Object.fromEntries(CHOICE_NAMES.filter((name) => isSet(flags[name])).map((name) => [name, flags[name]]));
}

/** The saved choices that `typed` leaves standing. */
export function standing(saved: Choices, typed: Choices): Choices {
  const left: Record<string, unknown> = { ...saved };
  const drop = (...names: ChoiceName[]) => {
    for (const name of names) delete left[name];
  };
  // A word with a dash in front is no program, so it is for the saved agent.
  const isProgram = typed.command !== undefined && !typed.command[0]?.startsWith("-");
  const agent = typed.agent ?? (isProgram ? undefined : saved.agent);
  if (agent !== saved.agent) drop("agent", "provider");
  // An image that was chosen for something else would not hold this agent.
  if (agent !== saved.agent && agent !== undefined) drop("image");
  if (agent !== saved.agent || typed.command) drop("command", "workdir", "timeout");
  if (typed.home !== undefined || typed.temporaryHome) drop("home", "temporaryHome");
  for (const [name, value] of Object.entries(typed) as [ChoiceName, unknown][]) {
    const rivals = Array.isArray(value) && value.map((entry) => identityOf(name, entry));
    const entries = left[name] as string[] | undefined;
    left[name] = rivals ? entries?.filter((entry) => !rivals.includes(identityOf(name, entry))) : undefined;
  }
  return choicesIn(left);
}

/** `typed` laid over `saved`: a value replaces, and a list adds. */
export function layOver(saved: Choices, typed: Choices): Choices {
  const left = standing(saved, typed);
  const lists = LASTING.lists.map((name) => [name, [...(left[name] ?? []), ...(typed[name] ?? [])]]);
  return choicesIn({ ...left, ...typed, ...Object.fromEntries(lists) });
}

/** The words that a user would type for these choices. */
export function asArguments({ command, ...choices }: Choices): string[] {
  const flags = Object.entries(choices).flatMap(([name, value]) =>
    typeof value === "boolean"
      ? `--${value ? "" : "no-"}${flagName(name)}`
      : [value].flat().flatMap((entry) => [`--${flagName(name)}`, String(entry)]),
  );
  return command ? [...flags, "--", ...command] : flags;
}
