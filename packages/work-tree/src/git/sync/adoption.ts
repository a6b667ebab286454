import { Git, type Owner } from "../git.ts";
import { GitFiles } from "../git-files.ts";
import { formatConfig, parseConfig, type Setting, valueIn } from "../repository/config-file.ts";
import { NO_ONE, withoutCredentials } from "../repository/shared-config.ts";
import { digest } from "../trusted-files.ts";
import { ALTERNATES } from "./lent-files.ts";
import { type Agreed, nothingAgreed } from "./pair.ts";
import { isRefName } from "./ref-plan.ts";

const MAX_SHALLOW_BYTES = 16 * 1024 * 1024;
/** No path, remote helper or word that a program could take for an option. */
const PLAIN_URL = /^((https?|git|ssh):\/\/(\w[\w.-]*@)?\w[\w.:-]*\/|\w[\w.-]*@\w[\w.-]*:)[\w~/][\w.~/+%@-]*$/;

/** Of a sandbox's config, its remotes with plain URLs, and the branches' upstreams there. */
function plainRemotes(config: Setting[]): Setting[] {
  const remotes = new Map<string, string>();
  for (const [name, value] of config) {
    const remote = /^remote\.(\w[\w.-]*)\.url$/.exec(name)?.[1];
    if (remote && PLAIN_URL.test(withoutCredentials(value))) remotes.set(remote, withoutCredentials(value));
  }
  const isPlain = ([name, value]: Setting): boolean => {
    const [, section, owner = "", key] = /^(remote|branch)\.(.+)\.(\w+)$/.exec(name) ?? [];
    if (section === "branch") {
      const follows = isRefName(`refs/heads/${owner}`) && remotes.has(valueIn(config, `branch.${owner}.remote`) ?? "");
      return follows && (key === "remote" ? remotes.has(value) : key === "merge" && isRefName(value));
    }
    if (!remotes.has(owner)) return false;
    const branch = /^\+refs\/heads\/(\*|[\w./-]+):/.exec(value)?.[1];
    if (key === "fetch") return value === `+refs/heads/${branch}:refs/remotes/${owner}/${branch}`;
    return (key === "promisor" && value === "true") || (key === "partialclonefilter" && /^[\w:=]+$/.test(value));
  };
  return [...[...remotes].map(([name, url]): Setting => [`remote.${name}.url`, url]), ...config.filter(isPlain)];
}

/** Gives the user an empty repository, with no hook, for one that a sandbox has made. Its folder must be there. */
export async function initFor(inside: GitFiles, gitDir: string, owner: Owner): Promise<void> {
  const config = parseConfig(inside.text("config") ?? "");
  const format = valueIn(config, "extensions.objectformat") === "sha256" ? "sha256" : "sha1";
  const [git, own] = [new Git({ gitDir, owner }), new GitFiles(gitDir, owner)];
  await git.text(["init", "--quiet", "--template=", `--object-format=${format}`]);
  await git.text(["config", "core.bare", "false"]);
  own.write("config", { bytes: `${own.text("config")}${formatConfig(plainRemotes(config))}` });
  const shallow = inside.text("shallow", MAX_SHALLOW_BYTES)?.match(/^([0-9a-f]{40}|[0-9a-f]{64})\n/gm);
  if (shallow) own.write("shallow", { bytes: shallow.join("") });
}

/** What the two sides agree on when all that the sandbox's repository has is still to come home. */
export function agreeOnNothing(inside: GitFiles, gitDir: string): Agreed {
  for (const name of [ALTERNATES, "packed-refs"]) if (!inside.stat(name)) inside.write(name, { bytes: "" });
  const HEAD = new GitFiles(gitDir).text("HEAD")?.trim() ?? "";
  return { ...nothingAgreed(), refs: { HEAD }, config: NO_ONE, hostIndex: "none", insideIndex: digest("") };
}
