import { DEFAULT_HOME, Homes } from "@postern/host/policy/homes";
import { ownerOf, preparePlaces } from "@postern/host/policy/places";
import { limitsOf, resolveProfiles } from "@postern/host/policy/profiles";
import type { CreateRunner, Guest, Runner } from "@postern/host/runners/runner";
import type { Settings } from "@postern/host/settings/schema";
import { home as homeField } from "@postern/protocol/fields";
import type { RunInput } from "../launch-request.ts";
import { say } from "../say.ts";

/**
 * A runner for a watcher that does not exist yet, with the request's sandbox already starting: the engine then works
 * while the watcher loads. The sandbox runs nothing until the watcher has accepted the request and asks for just that
 * profile and home. Its `close` is safe to call again.
 */
export async function headStart(
  createRunner: CreateRunner,
  settings: Settings,
  request: RunInput,
  label: string,
): Promise<Runner> {
  const places = preparePlaces(settings);
  const profiles = resolveProfiles(settings, places);
  const owner = ownerOf(places.workspace);
  const runner = await createRunner({ settings, places, owner, profiles: [...profiles.values()], label, notice: say });

  const { home = DEFAULT_HOME } = request;
  const profile = profiles.get(request.profile ?? "");
  const homes = new Homes(places.root, owner, limitsOf(settings).homes);
  let early: Promise<Guest> | undefined;
  // Any other request is the watcher's to refuse.
  if (profile && homeField.safeParse(home).success && homes.canProvide(home)) {
    early = runner.start({ profile, home, homeFolder: homes.provide(home) });
    early.catch(() => {});
  }

  async function close(): Promise<void> {
    await early?.then((guest) => guest.kill()).catch(() => {});
    await runner.close();
  }
  let closed: Promise<void> | undefined;
  return {
    start(spec) {
      const guest = spec.home === home && spec.profile.name === profile?.name ? early : undefined;
      if (guest) early = undefined;
      return guest ?? runner.start(spec);
    },
    close() {
      closed ??= close();
      return closed;
    },
  };
}
