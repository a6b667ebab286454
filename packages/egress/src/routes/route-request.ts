import { climbs, decodedOnce, METHOD_OVERRIDE } from "../policy/calls.ts";
import { Denial } from "../policy/denial.ts";
import type { Route } from "../settings/settings.ts";
import { type Header, tokensOf, without, withoutDetours } from "../upstream/headers.ts";

const CREDENTIALS = /^(authorization|cookie|api-key|x-api-key|x-goog-api-key)$/;
const KEY_PARAMETER = /^\$?(key|api[-_]?key|access_token)$/i;

/** Splits `/NAME/rest?query`. */
export function splitRoutePath(path: string): { name: string; rest: string } {
  const [, name = "", rest = ""] = /^\/([^/?]*)(.*)$/s.exec(path) ?? [];
  return { name, rest };
}

/** The path to ask the upstream for: always beneath `base`, and without the sandbox's key in its query. */
export function upstreamPath(base: string, rest: string): string {
  const [, path = "", query] = /^([^?]*)(?:\?(.*))?$/s.exec(rest) ?? [];
  if (climbs(path) || /[\\#]/.test(path)) {
    throw new Denial("bad_request", 'a route\'s path must not hold "..", "\\" or "#"');
  }
  const joined = path ? `${base.replace(/\/+$/, "")}/${path.replace(/^\/+/, "")}` : base;
  const kept = query?.split("&").filter((pair) => !KEY_PARAMETER.test(decodedOnce(pair.split("=", 1)[0] ?? "")));
  return kept?.length ? `${joined}?${kept.join("&")}` : joined;
}

/** The sandbox's headers without its credentials. The reply is to come uncompressed, for a hook to read. */
export function upstreamHeaders(headers: Header[], { header, beta }: Route): Header[] {
  const kept = without(withoutDetours(headers), (written) => {
    // Some servers read an underscore as a hyphen.
    const name = written.replaceAll("_", "-");
    return written === header || CREDENTIALS.test(name) || METHOD_OVERRIDE.test(name) || name === "accept-encoding";
  });
  kept.push(["Accept-Encoding", "identity"]);
  if (!beta) return kept;
  const isBeta = (name: string) => name === "anthropic-beta";
  const asked = without(kept, (name) => !isBeta(name)).flatMap(([, value]) => tokensOf(value));
  return [...without(kept, isBeta), ["anthropic-beta", [...new Set([...asked, beta])].join(",")]];
}
