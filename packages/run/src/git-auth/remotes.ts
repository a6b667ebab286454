import { isUpstream } from "@postern/egress";

/** A remote's repository, as HTTP reaches it. */
export interface RemoteAddress {
  /** With no credentials, and no slash at its end. */
  url: string;
  username?: string | undefined;
  password?: string | undefined;
}

const SSH = /^(?:(?:git\+)?ssh:\/\/(?:[^@/]+@)?([^/:]+)(?::\d+)?\/|(?:[^@/:]+@)?([^/:]{2,}):(?!\/\/|:)\/?)(.+)$/;

export const withoutCredentials = (url: string): string => url.replace(/(?<=^https?:\/\/)[^/]*@/, "");

/** On every forge but Azure DevOps, an SSH remote is at the same host and path over HTTPS. */
function overHttps(host: string, path: string): string {
  const [, organisation, project, repository] = /^v3\/([\w-]+)\/([^/]+)\/([^/]+)\/*$/.exec(path) ?? [];
  const beneath = `${project}/_git/${repository}`.replaceAll(" ", "%20");
  if (repository && /^ssh\.dev\.azure\.com$/i.test(host)) return `https://dev.azure.com/${organisation}/${beneath}`;
  if (repository && /^vs-ssh\.visualstudio\.com$/i.test(host))
    return `https://${organisation}.visualstudio.com/${beneath}`;
  return `https://${host}/${path}`;
}

/** Undefined for a local remote. */
export function addressOf(remote: string): RemoteAddress | undefined {
  const [, longHost, shortHost, path] = SSH.exec(remote) ?? [];
  const written = path ? overHttps(longHost ?? shortHost ?? "", path) : remote;
  const url = withoutCredentials(written).replace(/\/+$/, "");
  if (!isUpstream(url) || !URL.canParse(written)) return undefined;
  const { username, password } = new URL(written);
  const decoded = (text: string) =>
    new URLSearchParams(`text=${text.replace(/[+&]/g, encodeURIComponent)}`).get("text");
  return { url, username: decoded(username) || undefined, password: decoded(password) || undefined };
}

/** As for `gh`: GitHub's own hosts share one pair of variables, and a company's own servers have another. */
const isGitHubCloud = (host: string): boolean => host === "github.com" || host.endsWith(".ghe.com");

/** The user's token for this remote. A sandbox may have named the remote, so any host but github.com must be GH_HOST. */
export function githubToken(url: string, env: NodeJS.ProcessEnv): string | undefined {
  const { protocol, host } = new URL(url);
  if (protocol !== "https:" || (host !== "github.com" && host !== env.GH_HOST?.trim().toLowerCase())) return undefined;
  return (isGitHubCloud(host) ? env.GH_TOKEN : env.GH_ENTERPRISE_TOKEN)?.trim() || undefined;
}

/** What well-known credential helpers read, by a word in their command. Each decides itself which host gets what. */
const OF_HELPERS: [helper: RegExp, variables: RegExp][] = [
  [/\bgh\b/, /^(GH_(CONFIG_DIR|HOST|ENTERPRISE_TOKEN)|GITHUB_ENTERPRISE_TOKEN)$/],
  [/\bglab\b/, /^(GLAB|GITLAB)_/],
  [/\bmanager\b/, /^(GCM|AZURE)_/],
  [/codecommit/, /^AWS_/],
  [/gcloud/, /^(CLOUDSDK_|GOOGLE_APPLICATION_CREDENTIALS$)/],
  [/\bop\b|1password/, /^OP_/],
  [/vscode/, /^(REMOTE_CONTAINERS|VSCODE)_/],
];

/** The variables that the user's credential helpers need for a remote: those that their commands name, and their own. */
export function helperVariables(url: string, commands: string): RegExp[] {
  const named = [...commands.matchAll(/\$\{?([A-Za-z_]\w*)/g)].map(([, name]) => new RegExp(`^${name}$`));
  const known = OF_HELPERS.filter(([helper]) => helper.test(commands)).map(([, variables]) => variables);
  const github = isGitHubCloud(new URL(url).host) ? [/^(GH_TOKEN|GITHUB_(TOKEN|SERVER_URL))$/] : [];
  return [...named, ...known, ...github];
}
