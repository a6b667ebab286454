import { PosternError, quote } from "@postern/protocol";
import { parseUrl } from "../policy/target.ts";

/** A way to one upstream, on which the proxy adds a key that the sandbox never sees. */
export interface RouteDefinition {
  name: string;
  /** An http or https URL. Its path, if any, goes before the request's. */
  upstream: string;
  /** The header that carries the key, in lower case. */
  header: string;
  /** Written before the key, as in "Bearer ". */
  prefix: string;
  /** The variable that holds the key. With `_FILE` appended, it names a file that does. */
  keyVariable?: string;
  /** A file that holds the key. It wins over both variables. */
  keyFile?: string;
  /** Other kinds of key, in order, for when there is none of the first. */
  otherKeys?:
    | readonly Pick<RouteDefinition, "keyVariable" | "header" | "prefix" | "beta" | "upstreamVariable">[]
    | undefined;
  /** A variable that says which server the key is for, unless the route has been pointed elsewhere. */
  upstreamVariable?: string;
  /** What the key needs in the `anthropic-beta` header. */
  beta?: string;
  /** The upstream ends in the API's version, so a request's own `/v1` is left out. */
  versioned?: boolean;
  /** The calls that get the key with no rule for them, as `METHOD PATH`. Without this, all do. */
  calls?: readonly string[] | undefined;
}

const BEARER = { header: "authorization", prefix: "Bearer " };

/** A gateway's URL may hold the version itself, so each call is also taken without one. */
const inVersions = (versions: string[], calls: string[]): string[] =>
  [...versions, ""].flatMap((version) => calls.map((call) => call.replace(" /", ` ${version}/`)));

const LIST_MODELS = ["GET /models", "GET /models/*"];
const CHAT = ["chat/completions", "embeddings"];
const OF_A_GEMINI_MODEL = [
  "generateContent",
  "streamGenerateContent",
  "countTokens",
  "embedContent",
  "batchEmbedContents",
];

/** By route, what inference needs. Files, batches, stored replies and administration are not among it. */
export const INFERENCE_CALLS: Record<string, string[]> = {
  // Claude Code warms its connection with the last.
  anthropic: [
    ...inVersions(["/v1"], ["POST /messages", "POST /messages/count_tokens", ...LIST_MODELS]),
    "GET /api/hello",
  ],
  openai: inVersions(
    ["/v1"],
    [
      ...["responses", "responses/compact", "responses/input_tokens", "completions", ...CHAT].map(
        (path) => `POST /${path}`,
      ),
      // These open WebSockets.
      ...["GET /responses", "GET /realtime"],
      ...LIST_MODELS,
    ],
  ),
  gemini: inVersions(
    ["/v1", "/v1beta", "/v1alpha"],
    [
      ...OF_A_GEMINI_MODEL.map((method) => `POST /models/*:${method}`),
      ...CHAT.map((path) => `POST /openai/${path}`),
      "POST /interactions",
      ...LIST_MODELS,
    ],
  ),
};

const SUBSCRIPTION_KEY = "CLAUDE_CODE_OAUTH_TOKEN";
const FOR_SUBSCRIPTION = " (`claude setup-token` prints one for your subscription)";

export const BUILT_IN_ROUTES = [
  {
    name: "anthropic",
    upstream: "https://api.anthropic.com",
    header: "x-api-key",
    prefix: "",
    keyVariable: "ANTHROPIC_API_KEY",
    otherKeys: [
      { ...BEARER, keyVariable: "ANTHROPIC_AUTH_TOKEN", upstreamVariable: "ANTHROPIC_BASE_URL" },
      { ...BEARER, keyVariable: SUBSCRIPTION_KEY, beta: "oauth-2025-04-20" },
    ],
  },
  {
    name: "openai",
    upstream: "https://api.openai.com",
    ...BEARER,
    keyVariable: "OPENAI_API_KEY",
  },
  {
    name: "gemini",
    upstream: "https://generativelanguage.googleapis.com",
    header: "x-goog-api-key",
    prefix: "",
    keyVariable: "GEMINI_API_KEY",
  },
] as const satisfies readonly RouteDefinition[];

const ROUTE_NAME = /^[a-z0-9][a-z0-9_-]{0,62}$/;

const UPSTREAM_FORM = "an http:// or https:// URL with no credentials, query or fragment";

export const isUpstream = (url: string): boolean => /^[!->@-~]+$/.test(parseUrl(url)?.path ?? "");

export const keyFileVariable = (keyVariable: string): string => `${keyVariable}_FILE`;

/** What to do about a route that should have a key and has none. Undefined when it is usable. */
export function keyWanted({
  key,
  keyFile,
  keyVariable,
  otherKeys = [],
}: RouteDefinition & { key?: string }): string | undefined {
  if (key) return undefined;
  if (keyFile) return `its keyFile ${quote(keyFile)} is empty`;
  const others = otherKeys
    .map(({ keyVariable: name }) => `, or ${name}${name === SUBSCRIPTION_KEY ? FOR_SUBSCRIPTION : ""}`)
    .join("");
  return keyVariable && `set ${keyVariable} or ${keyFileVariable(keyVariable)}${others}`;
}

/** A gateway's token must not go to the model's maker. */
export function upstreamOf({ upstream, upstreamVariable = "" }: RouteDefinition, env: NodeJS.ProcessEnv): string {
  const given = env[upstreamVariable]?.trim();
  if (!given || !BUILT_IN_ROUTES.some((route) => route.upstream === upstream)) return upstream;
  if (isUpstream(given)) return given;
  throw new PosternError("invalid_config", `${upstreamVariable} must be ${UPSTREAM_FORM}`);
}

/** Reads `NAME=URL`. Throws `invalid_config`, without repeating the parts of a URL that may hold a secret. */
function parseRouteFlag(text: string): { name: string; upstream: string } {
  const [, name = "", upstream = ""] = /^([^=]*)=(.*)$/s.exec(text) ?? [];
  if (ROUTE_NAME.test(name) && isUpstream(upstream)) return { name, upstream };
  const shown = quote(text.replace(/\/\/.*@/s, "//…@").replace(/([?#]).*/s, "$1…"));
  const form = ROUTE_NAME.test(name) ? `give ${UPSTREAM_FORM}` : "write NAME=URL, with a lower-case name";
  throw new PosternError("invalid_config", `the route ${shown} is not valid: ${form}`);
}

/**
 * The built-in routes, changed and added to by the config, then pointed elsewhere by `NAME=URL` flags. With `only`, just
 * those that it, the config or a flag names.
 */
export function planRoutes(
  configured: Record<string, Partial<Omit<RouteDefinition, "name">>>,
  flags: readonly string[],
  only?: readonly string[],
): RouteDefinition[] {
  const routes = new Map<string, RouteDefinition>(
    BUILT_IN_ROUTES.map((route) => [route.name, { ...route, calls: INFERENCE_CALLS[route.name] }]),
  );
  for (const [name, settings] of Object.entries(configured)) {
    const base = routes.get(name) ?? { name, upstream: "", ...BEARER };
    const header = settings.header?.toLowerCase() ?? base.header;
    const prefix = settings.prefix ?? (header === "authorization" ? "Bearer " : "");
    // A config that says where the key is, or how it is sent, means that key and no other.
    const otherKeys = Object.keys(settings).every((setting) => setting === "upstream") ? base.otherKeys : undefined;
    routes.set(name, { ...base, ...settings, header, prefix, otherKeys });
  }
  const named = (name: string): RouteDefinition => {
    const route = routes.get(name);
    if (route) return route;
    const known = [...routes.keys()].join(", ");
    const message = `there is no route ${quote(name)}: use one of ${known}, or add it to proxy.routes in the config`;
    throw new PosternError("invalid_config", message);
  };
  const flagged = flags.map((flag) => {
    const { name, upstream } = ROUTE_NAME.test(flag) ? named(flag) : parseRouteFlag(flag);
    routes.set(name, { ...named(name), upstream });
    return name;
  });
  for (const { name, upstream } of routes.values()) {
    if (!upstream) throw new PosternError("invalid_config", `proxy.routes.${name}.upstream is required`);
    if (!isUpstream(upstream)) {
      throw new PosternError("invalid_config", `proxy.routes.${name}.upstream must be ${UPSTREAM_FORM}`);
    }
  }
  return [...new Set(only ? [...flagged, ...Object.keys(configured), ...only] : routes.keys())].map(named);
}
