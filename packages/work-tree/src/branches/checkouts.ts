import { existsSync } from "node:fs";
import { basename, dirname, join } from "node:path";
import { HOME_PREFIX } from "@postern/protocol";
import { type BUILT_IN_AGENTS, type OwnAgents, projectRoot } from "@postern/settings";
import { readStoredIfWhole, realPath, writeStored } from "@postern/system";
import * as z from "zod/mini";
import { placeFields } from "../copies/about.ts";
import { listPrivateFolders, type StoredFolder } from "../git/folders/stored-folders.ts";
import { digest } from "../git/trusted-files.ts";
import { Records } from "../history/records.ts";

/** Enough to finish the work of a run on a branch whose process was killed. A checkout has none before its first run. */
const LastUse = z.object({
  ...placeFields,
  /** The run's record that is open. */
  record: z.optional(z.string()),
  /** The run's name. */
  name: z.optional(z.string()),
  /** The oldest entry in the branch's reflog, which tells it from a later branch of its name. */
  origin: z.optional(z.string()),
});
type LastUse = z.infer<typeof LastUse>;

const FORMAT = { what: "the last use of a checkout", version: 1, schema: LastUse };

export const lastUseOf = (checkout: string): LastUse | undefined =>
  readStoredIfWhole(FORMAT, join(checkout, "use.json"));

export const saveUse = (checkout: string, use: LastUse): void =>
  writeStored(FORMAT, join(checkout, "use.json"), use, { fsync: false });

/** A branch's private checkout on disk. */
export type Checkout = StoredFolder & { branch: string };

/** Starts the folder's name of a checkout whose branch was deleted. */
export const ABANDONED = "abandoned-";

export const isAbandoned = ({ path }: Pick<Checkout, "path">): boolean => basename(path).startsWith(ABANDONED);

/** Those of a work tree, the one that was used last first. Its records know the record roots other than `root`. */
function checkoutsOf(workspace: string, root = projectRoot(workspace)): Checkout[] {
  const recorded = Records.of(workspace)
    .runs()
    .flatMap(({ checkout }) => (checkout ? join(checkout, "../../..") : []));
  return [...new Set([realPath(root), ...recorded])]
    .flatMap(listPrivateFolders)
    .filter((one): one is Checkout => one.branch !== undefined && one.workspace === workspace)
    .sort((one, other) => other.lastUsed.getTime() - one.lastUsed.getTime());
}

/**
 * The checkouts of the branch that has this name, or that a run of this name last worked on, in the nearest work tree
 * around `folder` that has one. Those that were abandoned come last.
 */
export function checkoutsNamed(name: string, folder: string, root?: string): Checkout[] {
  for (let workspace = realPath(folder); workspace !== "/"; workspace = dirname(workspace)) {
    const all = checkoutsOf(workspace, root);
    const named = all.find(({ branch }) => branch === name) ?? all.find(({ path }) => lastUseOf(path)?.name === name);
    const found = all.filter(({ branch }) => branch === named?.branch);
    if (named) return found.sort((one, other) => +isAbandoned(one) - +isAbandoned(other));
    if (existsSync(join(workspace, ".git"))) break;
  }
  return [];
}

/** Where in its home each agent keeps the conversations that it can resume. */
const CONVERSATIONS: Record<(typeof BUILT_IN_AGENTS)[number], string[]> = {
  claude: [".claude/projects"],
  codex: [".codex/sessions"],
  gemini: [".gemini/tmp"],
  opencode: [".local/share/opencode"],
  qwen: [".qwen/projects"],
};

/**
 * The folders of a home, from the record root, of which each branch has its own. Any agent may run in a home that is
 * not named after one. A temporary home shares nothing anyway.
 */
export function conversationFolders(home: string | null, own: OwnAgents = {}): string[] {
  if (home === null) return [];
  const byAgent = new Map(Object.entries(CONVERSATIONS));
  for (const [agent, { conversations }] of Object.entries(own)) byAgent.set(agent, conversations);
  const folders = byAgent.get(home.slice(HOME_PREFIX.length)) ?? [...byAgent.values()].flat();
  return [...new Set(folders)].map((folder) => join(home, folder));
}

/** Where in a checkout's folder a branch has its own version of a home's folder, which is given from the record root. */
export const conversationsIn = (folder: string): string => join("conversations", digest(folder));
