import { resolve } from "node:path";
import { type GitAccess, gitPathOf } from "@postern/egress";
import { PosternError, PROXY_PORT, printable, quote, singleQuoted } from "@postern/protocol";
import { runProgram, VARIABLES } from "@postern/system";
import type { RunSettings } from "../runs/run-plan.ts";
import { addressOf, githubToken, helperVariables, type RemoteAddress, withoutCredentials } from "./remotes.ts";

/** A keychain may ask the user to unlock it. */
const HELPER_MS = 120_000;
const CONFIG_MS = 20_000;

export interface GitAuth {
  access: GitAccess;
  /** They send the sandbox's git to the proxy for those remotes. */
  variables: Record<string, string>;
  passwords: string[];
}

const refusal = (fault: string) => new PosternError("invalid_config", `--git-auth ${fault}`);

/** A remote's URL as the repository has it, and as the user's own rewriting of that kind leaves it. */
interface RemoteUrl {
  written: string;
  used: string;
  rewriting: "insteadOf" | "pushInsteadOf";
}

/** For commands that only read git's config, and so run nothing that a repository names. Gives what git printed. */
async function askGit(folder: string, args: string[], env: NodeJS.ProcessEnv): Promise<string> {
  const how = { from: env, inherit: [VARIABLES.gitConfig], timeout: CONFIG_MS };
  const { code, failure, stdout } = await runProgram("git", ["-C", folder, "-c", "safe.directory=*", ...args], how);
  if (code) throw refusal(`needs this machine's git: ${failure}`);
  return stdout;
}

async function remotesOf(workspace: string, env: NodeJS.ProcessEnv): Promise<RemoteUrl[]> {
  const git = (...args: string[]) => askGit(resolve(workspace), args, env);
  const listed = await git("config", "-z", "--get-regexp", "^remote\\..*\\.(push)?url$");
  const entries = [...listed.matchAll(/remote\.([^\n]+)\.(?:push)?url\n([^\0\n]+)\0/g)];
  const urls = entries.map(async ([, name = "", written = ""]): Promise<RemoteUrl[]> => {
    const used = await git("ls-remote", "--get-url", "--", written);
    // With a second URL, what git pushes to need not have come from this one.
    const alone = entries.filter(([, other]) => other === name).length === 1;
    const pushed = (alone && (await git("remote", "get-url", "--push", "--", name))) || used;
    const fetching = { written, used, rewriting: "insteadOf" } as const;
    return pushed === used ? [fetching] : [fetching, { written, used: pushed, rewriting: "pushInsteadOf" }];
  });
  return (await Promise.all(urls)).flat();
}

/** Asked outside the work tree, so that only the user's own helpers run, and none that a repository names. */
async function fromHelpers({ url, username }: RemoteAddress, env: NodeJS.ProcessEnv): Promise<Partial<RemoteAddress>> {
  const helpers = await askGit("/", ["config", "--get-regexp", "^credential\\.(.*\\.)?helper$"], env);
  const { stdout } = await runProgram("git", ["credential", "fill"], {
    from: env,
    inherit: [VARIABLES.gitConfig, VARIABLES.keychain, VARIABLES.network, ...helperVariables(url, helpers)],
    input: `url=${url.replace("//", username ? `//${encodeURIComponent(username)}@` : "//")}\n\n`,
    env: { GIT_TERMINAL_PROMPT: "0", GIT_ASKPASS: "", GCM_INTERACTIVE: "never" },
    timeout: HELPER_MS,
  });
  return { username: /^username=(.*)$/m.exec(stdout)?.[1], password: /^password=(.*)$/m.exec(stdout)?.[1] };
}

async function credentialFor(address: RemoteAddress, env: NodeJS.ProcessEnv): Promise<Partial<RemoteAddress>> {
  if (address.password) return address;
  const token = githubToken(address.url, env);
  return token ? { username: "x-access-token", password: token } : fromHelpers(address, env);
}

/** Reads the work tree's remotes and the user's credential for each, once, on the host. */
export async function planGitAuth(
  { workspace, branch, gitPush, gitForce: force = false }: RunSettings,
  env: NodeJS.ProcessEnv,
  notice: (message: string) => void,
): Promise<GitAuth> {
  const found = new Map<string, Partial<RemoteAddress>>();
  const rewrites = new Set<string>();
  for (const { written, used, rewriting } of await remotesOf(workspace, env)) {
    const address = addressOf(used);
    if (!address) continue;
    const { url } = address;
    if (!found.get(url)?.password) found.set(url, await credentialFor(address, env));
    if (!found.get(url)?.password) continue;
    const section = `url.http://127.0.0.1:${PROXY_PORT}${gitPathOf(url)}`;
    rewrites.add(singleQuoted(`${section}.insteadOf=${url}`));
    rewrites.add(singleQuoted(`${section}.${rewriting}=${withoutCredentials(written).replace(/\/+$/, "")}`));
  }
  if (found.size === 0)
    throw refusal(`found no remote on a server in ${quote(workspace)}: add one with git remote add`);
  const usable = [...found].flatMap(([url, { username = "", password }]) =>
    password ? { url, username, password } : [],
  );
  const lacking = [...found.keys()].filter((url) => !found.get(url)?.password).map(printable);
  const fault = `has no HTTPS credential for ${lacking.join(", ")}: store one with a git credential helper, or set GH_TOKEN for github.com, or GH_HOST and GH_ENTERPRISE_TOKEN for GitHub Enterprise Server`;
  if (usable.length === 0) throw refusal(fault);
  if (lacking.length > 0) notice(`--git-auth ${fault}`);
  // Read once, so that a checkout inside widens nothing.
  const own = branch ? `refs/heads/${branch}` : await askGit(resolve(workspace), ["symbolic-ref", "-q", "HEAD"], env);
  const branches = [...new Set([own, ...gitPush].filter(Boolean))];
  const pushable = [...branches.map((name) => name.replace(/^refs\/heads\//, "")), "new branches and tags"].join(", ");
  notice(printable(`git can use your credential for ${usable.map(({ url }) => url).join(", ")}, and push ${pushable}`));
  const remotes = usable.map(({ url, username, password }) => ({
    url,
    key: Buffer.from(`${username}:${password}`).toString("base64"),
  }));
  return {
    access: { remotes, force, branches },
    // The form in which git hands `-c` to its children. GIT_CONFIG_COUNT is taken.
    variables: { GIT_CONFIG_PARAMETERS: [...rewrites].join(" ") },
    passwords: usable.map(({ password }) => password),
  };
}
