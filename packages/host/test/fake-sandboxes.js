import { onTestFinished } from "vitest";
import { PosternError } from "../../protocol/src/errors.ts";
import { Multiplexer } from "../../protocol/src/multiplexer.ts";
import { planFromOptions } from "../../settings/src/plan.ts";
import { resolveProfiles } from "../../settings/src/profiles.ts";
import { ProxyAccess } from "../src/sandboxes/proxy-access.ts";
import { SandboxRegistry } from "../src/sandboxes/registry.ts";

export const never = () => new AbortController().signal;

/** A guest in memory, which closes each channel at once unless it is `deaf`. */
function fakeGuest(spec, handle) {
  let listener;
  const guest = {
    spec,
    hello: { contained: true },
    asked: [],
    kills: [],
    confirms: true,
    read(given) {
      listener = given;
    },
    write(...parts) {
      queueMicrotask(() => multiplexer.push(Buffer.concat(parts)));
      return 0;
    },
    async kill(gently) {
      guest.kills.push(gently ? "gently" : "at once");
      return guest.confirms;
    },
    outdated: async () => guest.isOutdated === true,
    lasting: { handle, letGo: () => guest.kills.push("let go") },
  };
  guest.ended = new Promise((resolve) => {
    guest.die = () => resolve(new PosternError("sandbox_lost", "it died"));
  });
  const multiplexer = new Multiplexer({
    side: "guest",
    write: (...parts) => listener(Buffer.concat(parts)),
    accept(channel, opening) {
      guest.asked.push(opening);
      if (!guest.deaf) channel.close({ exit: 0 });
    },
  });
  return guest;
}

/** A real registry and pool, over a runner that needs no engine. `beforeStart` may delay or fail each start. */
export function fakeRegistry({ proxyFolder, ...options } = {}) {
  const settings = planFromOptions({ warm: 0, ...options });
  const profile = resolveProfiles(settings, {}).get("");
  const world = { guests: [], removedFolders: [], starts: 0, beforeStart() {} };
  const runner = {
    async start(spec, signal) {
      const handle = `guest-${world.starts++}`;
      await world.beforeStart(signal);
      world.guests.push(fakeGuest(spec, handle));
      return world.guests.at(-1);
    },
    rejoin: async (handle, spec) => fakeGuest(spec, handle),
  };
  world.registry = new SandboxRegistry({
    runner,
    settings,
    proxy: new ProxyAccess(proxyFolder),
    specifier: { blueprint: async ({ home }) => ({ spec: { home, mounts: [] } }), isCurrent: () => true },
    workTrees: { of: () => undefined, needOf: () => undefined },
    temporary: { remove: async (id) => world.removedFolders.push(id) },
  });
  world.kind = (home = "one", rest = {}) => ({ profile, home, ...rest });
  world.acquire = (...kind) => world.registry.acquire(world.kind(...kind), never());
  world.living = () => world.guests.filter(({ kills }) => kills.length === 0);
  onTestFinished(() => world.registry.close());
  return world;
}
