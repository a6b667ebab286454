import { type AgentName, agentNamed } from "@postern/host";
import { HOME_DIR, PROXY_PORT, REPOSITORY_DIR, WORK_DIR } from "@postern/protocol";
import type { OwnAgents } from "@postern/settings";

/** How to run one agent in a sandbox. Its home and image are named after it. */
export interface Preset {
  /** Its program, if that has another name. */
  command?: string | undefined;
  /** The proxy's route to its model. */
  route: string;
  env: Record<string, string>;
  /** Laid over `env` on a branch, which has conversations of its own. */
  branchEnv?: Record<string, string>;
  /** A shell script that adds the arguments which take up the latest conversation, if there is one. */
  resume?: string;
  /** Go before the user's arguments, unless those hold one of `unless`. */
  args: { add: string[]; unless: string[] }[];
  /** Go before a prompt, to make the agent work on it alone and leave. */
  prompt: string[];
  /** Hosts that it calls once by itself when it starts at a terminal, and that its work may need too. */
  callsAtStart?: string[];
  /** By path in the home. Each is written when it is missing, so a user's changes stay. */
  files: Record<string, string>;
  /** A shell script that runs at every start, for what a home that has its files already may lack. */
  atStart?: string;
  /** What `--import-settings` copies, by path in the home. */
  import: string[];
  /** Where the user's login is, which stays behind. */
  logins?: string[];
  /** The user's files that list MCP servers, under which key, and the file that gets them in a sandbox's home. */
  mcp?: { from: string[]; key: string; into: string };
}

/** Where a run with `--import-settings` has the files that are to go into its home. */
export const IMPORT_DIR = "/postern-import";

/** What an agent sends as its key. The proxy drops it. Claude Code remembers a key by its last 20 characters. */
export const PLACEHOLDER = "postern-adds-the-key";

export const routeUrl = (route: string): string => `http://127.0.0.1:${PROXY_PORT}/${route}`;
const json = (value: object): string => `${JSON.stringify(value, null, 2)}\n`;
const within = (folder: string, names: string): string[] => names.split(" ").map((name) => `${folder}/${name}`);
const resumeIf = (files: string, args: string): string => `! ls ${files} >/dev/null 2>&1 || set -- "$@" ${args}`;
const YOLO = { add: ["--approval-mode=yolo"], unless: ["--yolo", "-y", "--approval-mode"] };
const mcpIn = (into: string, key = "mcpServers", ...others: string[]) => ({ from: [into, ...others], key, into });
/** Claude Code's own file for them also holds all that it remembers, so it cannot be replaced. */
const CLAUDE_MCP = ".claude/imported-mcp.json";
const CLAUDE_SESSIONS = "~/.claude/projects/*/*.jsonl";
const CODEX_SESSIONS = "~/.codex/sessions/*/*/*/*.jsonl";
const SHARED_SKILLS = ".agents/skills";

/** In a subfolder of a repository, an agent starts beneath the second. */
const TRUSTED = [WORK_DIR, REPOSITORY_DIR];

/** curl and git show no more of a refusal than "403", so the agent is told beforehand what one means. */
const ABOUT_THE_NETWORK = `You run in a Postern sandbox, which reaches only the hosts that your user has allowed.
If a host gives 403 from the proxy, or its name does not resolve, do not look for a way round. Ask your user to run
\`postern allow HOST\` on their own machine (\`HOST:PORT\` for a port other than 80 and 443), and then try again.
`;

const ABOUT_THE_REST = `
- There is no sudo. Install tools in your home or the project. For a system package, ask your user to run
  \`postern image --agent AGENT --apt PACKAGE\`, and to start you again.
- You work on a copy of the project. Files with credentials are withheld from it, and a value like \`postern-withheld-...\`
  is a placeholder. Do not repair, replace or commit these. Your user can let one in with \`--show\`.
- Your changes reach your user by themselves. Those to git hooks, editors' and agents' settings and dependency folders are
  held until your user runs \`postern apply\`, so say when you have made one. On a branch's own copy, that merges your work.
- \`echo "$SANDBOX_PORTS"\` lists this sandbox's ports, and the services, such as databases, that already run for it.
  Your user reaches a server of yours only on a published port. \`postern port NAME PORT\` publishes one, and
  \`postern port NAME --forward PORT\` brings one of theirs to your localhost.
`;
const NOTE = ABOUT_THE_NETWORK + ABOUT_THE_REST;

/** A home that an earlier Postern set up has only the note's first part. */
function withWholeNote(preset: Preset): Preset {
  const path = Object.keys(preset.files).find((name) => preset.files[name] === NOTE);
  const isDue = `grep -qF 'postern allow HOST' ~/${path} && ! grep -qF SANDBOX_PORTS ~/${path}`;
  const add = `cat >>~/${path} <<'END'\n${ABOUT_THE_REST}END\n`;
  return { ...preset, atStart: `if ${isDue}; then ${add}fi\n${preset.atStart ?? ""}` };
}

// The sandbox is the boundary, so each agent's own prompts and sandbox are off.
export const PRESETS: Record<AgentName, Preset> = {
  claude: {
    route: "anthropic",
    env: {
      ANTHROPIC_BASE_URL: routeUrl("anthropic"),
      ANTHROPIC_API_KEY: PLACEHOLDER,
      CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC: "1",
      CLAUDE_CODE_DISABLE_OFFICIAL_MARKETPLACE_AUTOINSTALL: "1",
      // A work tree that root owns makes the sandbox's user root, for whom it would not skip permissions otherwise.
      IS_SANDBOX: "1",
      // It then trusts the folder that it starts in, wherever `workPath` puts that.
      CLAUDE_CODE_SANDBOXED: "1",
    },
    args: [
      { add: ["--dangerously-skip-permissions"], unless: ["--dangerously-skip-permissions", "--permission-mode"] },
      // A project's .claude/settings.json outranks the one in the home.
      { add: ['--settings={"sandbox":{"enabled":false}}'], unless: ["--settings"] },
    ],
    prompt: ["-p"],
    // At a terminal, --continue passes over a conversation that began with --prompt.
    resume: resumeIf(CLAUDE_SESSIONS, `--resume "$(basename "$(ls -t ${CLAUDE_SESSIONS} | head -n 1)" .jsonl)"`),
    files: {
      ".claude.json": json({
        hasCompletedOnboarding: true,
        customApiKeyResponses: { approved: [PLACEHOLDER], rejected: [] },
        projects: Object.fromEntries(TRUSTED.map((path) => [path, { hasTrustDialogAccepted: true }])),
      }),
      ".claude/rules/postern.md": NOTE,
      // Before each fetch, WebFetch would ask a host of Anthropic's about the domain, and fail when that is refused.
      ".claude/settings.json": json({ skipDangerousModePermissionPrompt: true, skipWebFetchPreflight: true }),
    },
    atStart: `grep -q skipWebFetchPreflight ~/.claude/settings.json ||
      sed -i 's/"skipDangerousModePermissionPrompt"/"skipWebFetchPreflight": true, &/' ~/.claude/settings.json
      [ ! -f ${IMPORT_DIR}/${CLAUDE_MCP} ] || { shift; set -- claude --mcp-config=${IMPORT_DIR}/${CLAUDE_MCP} "$@"; }`,
    import: within(".claude", "CLAUDE.md settings.json keybindings.json rules commands skills agents output-styles"),
    logins: [".claude/.credentials.json", ".claude.json"],
    mcp: { from: [".claude.json"], key: "mcpServers", into: CLAUDE_MCP },
  },
  codex: {
    route: "openai",
    env: { OPENAI_API_KEY: PLACEHOLDER },
    // A project's .codex/config.toml outranks the one in the home. The user's own flags outrank these.
    args: [{ add: ["-c", "sandbox_mode=danger-full-access", "-c", "approval_policy=never"], unless: [] }],
    prompt: ["exec", "--skip-git-repo-check"],
    // Its index of conversations goes with them.
    branchEnv: { CODEX_SQLITE_HOME: `${HOME_DIR}/.codex/sessions` },
    resume: resumeIf(
      CODEX_SESSIONS,
      `resume "$(ls -t ${CODEX_SESSIONS} | head -n 1 | sed 's/.*\\(.\\{36\\}\\)\\.jsonl$/\\1/')"`,
    ),
    callsAtStart: ["raw.githubusercontent.com"],
    files: {
      ".codex/AGENTS.md": NOTE,
      ".codex/config.toml": `model_provider = "postern"
approval_policy = "never"
sandbox_mode = "danger-full-access"
check_for_update_on_startup = false

[model_providers.postern]
name = "OpenAI through Postern"
base_url = "${routeUrl("openai")}/v1"
env_key = "OPENAI_API_KEY"
wire_api = "responses"

${TRUSTED.map((path) => `[projects."${path}"]\ntrust_level = "trusted"\n`).join("\n")}
# Codex would fetch their catalogue from GitHub at every start.
[features]
plugins = false

[analytics]
enabled = false
`,
    },
    atStart: `case $PWD in *[\\"\\\\]*) ;; *) grep -qF "\\"$PWD\\"" ~/.codex/config.toml ||
      printf '\\n[projects."%s"]\\ntrust_level = "trusted"\\n' "$PWD" >>~/.codex/config.toml; esac`,
    import: [...within(".codex", "AGENTS.md config.toml prompts rules skills"), SHARED_SKILLS],
    logins: [".codex/auth.json"],
    mcp: mcpIn(".codex/config.toml", "mcp_servers"),
  },
  gemini: {
    route: "gemini",
    env: {
      GOOGLE_GEMINI_BASE_URL: routeUrl("gemini"),
      GEMINI_API_KEY: PLACEHOLDER,
      GEMINI_CLI_TRUST_WORKSPACE: "true",
      // It outranks `tools.sandbox` in any settings.
      GEMINI_SANDBOX: "false",
    },
    args: [YOLO],
    prompt: ["-p"],
    resume: resumeIf("~/.gemini/tmp/*/chats/session-*", "--resume latest"),
    files: {
      ".gemini/GEMINI.md": NOTE,
      ".gemini/settings.json": json({
        security: { auth: { selectedType: "gemini-api-key" } },
        general: { enableAutoUpdate: false, enableAutoUpdateNotification: false },
        privacy: { usageStatisticsEnabled: false },
      }),
    },
    import: [...within(".gemini", "GEMINI.md settings.json commands skills agents"), SHARED_SKILLS],
    logins: within(".gemini", "oauth_creds.json .env"),
    mcp: mcpIn(".gemini/settings.json"),
  },
  opencode: {
    route: "anthropic",
    env: {
      ANTHROPIC_API_KEY: PLACEHOLDER,
      OPENCODE_DISABLE_AUTOUPDATE: "1",
      OPENCODE_DISABLE_MODELS_FETCH: "1",
      OPENCODE_DISABLE_LSP_DOWNLOAD: "1",
    },
    args: [],
    prompt: ["run"],
    resume: resumeIf("~/.local/share/opencode/*.db", "--continue"),
    files: {
      ".config/opencode/AGENTS.md": NOTE,
      // It would fetch its library for plugins from npm at every start.
      ".config/opencode/.npmrc": "offline=true\n",
      ".config/opencode/opencode.json": json({
        $schema: "https://opencode.ai/config.json",
        enabled_providers: ["anthropic"],
        provider: { anthropic: { options: { baseURL: `${routeUrl("anthropic")}/v1` } } },
        permission: "allow",
      }),
    },
    import: [
      ...within(".config/opencode", "AGENTS.md opencode.json opencode.jsonc tui.json commands skills agents themes"),
      SHARED_SKILLS,
    ],
    logins: [".local/share/opencode/auth.json"],
    mcp: mcpIn(".config/opencode/opencode.json", "mcp", ".config/opencode/opencode.jsonc"),
  },
  qwen: {
    route: "openai",
    env: { OPENAI_BASE_URL: `${routeUrl("openai")}/v1`, OPENAI_API_KEY: PLACEHOLDER, QWEN_SANDBOX: "false" },
    args: [YOLO],
    prompt: ["-p"],
    resume: resumeIf("~/.qwen/projects/*/chats/*.jsonl", "--continue"),
    files: {
      ".qwen/QWEN.md": NOTE,
      ".qwen/settings.json": json({
        security: { auth: { selectedType: "openai" } },
        general: { enableAutoUpdate: false },
        privacy: { usageStatisticsEnabled: false },
      }),
    },
    import: within(".qwen", "QWEN.md settings.json commands skills agents"),
    logins: within(".qwen", "oauth_creds.json .env"),
    mcp: mcpIn(".qwen/settings.json"),
  },
};

/** A built-in preset, or one of the user's `own`. Throws `invalid_config`. */
export function presetOf(name: string, own: OwnAgents = {}): Preset {
  const agent = Object.hasOwn(own, name) ? own[name] : undefined;
  if (!agent) return withWholeNote(PRESETS[agentNamed(name, own)]);
  const fill = (text: string) => text.replaceAll("{url}", routeUrl(agent.route)).replaceAll("{key}", PLACEHOLDER);
  const filled = (texts: Record<string, string>) =>
    Object.fromEntries(Object.entries(texts).map(([key, text]) => [key, fill(text)]));
  const args = [{ add: agent.args.map(fill), unless: [] }];
  return { ...agent, args, env: filled(agent.env), files: filled(agent.files) };
}

export const routeOfAgent = (name: string, own?: OwnAgents): string => presetOf(name, own).route;

/** What to tell someone whose command was not found, if it has an agent's name. */
export function agentHint([program = ""]: string[]): string | undefined {
  if (!Object.hasOwn(PRESETS, program)) return undefined;
  return `to run the agent ${program}, with its image and your key, use \`postern run --agent ${program}\``;
}
