import { randomUUID } from "node:crypto";
import { Folder } from "@postern/mailbox/folder";
import { messageOf } from "@postern/protocol/errors";
import { PROTOCOL } from "@postern/protocol/names";
import { Journal } from "./journal/journal.ts";
import { hostSecrets } from "./journal/secrets.ts";
import { combine, knowingSecrets, type Observer } from "./observer.ts";
import { gitVariables } from "./policy/git-variables.ts";
import { DEFAULT_HOME, Homes } from "./policy/homes.ts";
import { ownerOf, type Places, preparePlaces } from "./policy/places.ts";
import { limitsOf, pickProfile, resolveProfiles } from "./policy/profiles.ts";
import { Dispatcher } from "./requests/dispatcher.ts";
import type { OwnTerminal } from "./requests/own-terminal.ts";
import { Registrar } from "./requests/registrar.ts";
import { loadRunner } from "./runners/load-runner.ts";
import type { CreateRunner } from "./runners/runner.ts";
import { Pool } from "./sandboxes/pool.ts";
import { Sandboxes } from "./sandboxes/sandboxes.ts";
import { History } from "./session/history.ts";
import { Presence } from "./session/presence.ts";
import { answerOpenClaims } from "./session/recovery.ts";
import { Reserve } from "./session/reserve.ts";
import { Service } from "./session/service.ts";
import { takeOver } from "./session/takeover.ts";
import type { Settings } from "./settings/schema.ts";
import type { Ledger } from "./state/ledger.ts";

const FEATURES = ["stdin", "terminal", "plain", "progress", "lease", "open", "cancel", "attach", "file"];
const TEND_EVERY_ROUNDS = 10;

/** What the program around a watcher lends it. */
export interface Surroundings {
  /** Progress and warnings, a line at a time. */
  notice(message: string): void;
  /** Who follows the requests, besides the journal. Called once the folders exist. */
  observers?(places: Places): Observer[];
  terminal?: OwnTerminal | undefined;
  /** In place of the runner that the settings name. */
  createRunner?: CreateRunner;
}

export interface RunningWatcher {
  places: Places;
  session: string;
  ledger: Ledger;
  /** The code in `done`, or undefined after `stop`; by then nothing is left running. Rejects if the mailbox is lost. */
  finished: Promise<number | undefined>;
  stop(): void;
}

type Undo = (step: () => unknown) => void;

async function assemble(settings: Settings, surroundings: Surroundings, undo: Undo): Promise<RunningWatcher> {
  const { notice, terminal } = surroundings;
  const { keep, poll, fresh, concurrency, onGuardLoss } = settings;
  const places = preparePlaces(settings);
  const profiles = resolveProfiles(settings, places);
  const limits = limitsOf(settings);
  const owner = ownerOf(places.workspace);
  const variables = gitVariables(places.workspace);

  const folder = new Folder(places.mailbox);
  undo(() => folder.close());
  const journal = new Journal(places.state, settings.journal, notice);
  const observers = combine([journal, ...(surroundings.observers?.(places) ?? [])], (error) =>
    notice(messageOf(error)),
  );
  const observer = knowingSecrets(observers, hostSecrets(settings));
  undo(() => observers.close());
  const { ledger, session, replacing } = await takeOver({ folder, state: places.state, observer, limits, fresh });

  const instance = randomUUID();
  const reserve = new Reserve(folder);
  const features = [...FEATURES, ...(terminal ? ["own-terminal"] : []), ...(places.egress ? ["egress"] : [])];
  const offered = { features, limits: { ...limits, concurrency }, profiles: Object.keys(settings.profiles) };
  const fixed = {
    protocol: PROTOCOL,
    ...offered,
    runner: settings.runner,
    workspace: places.workspace,
    session,
    instance,
  };
  let next = () => 0;
  const presence = new Presence({ folder, reserve, fixed, next: () => next(), keep, notice });
  await presence.claim(replacing);
  undo(() => {
    presence.announce("stopped");
    ledger.release(presence.lost.aborted);
    if (!presence.lost.aborted) reserve.release();
  });
  ledger.begin(session, instance);
  journal.serve(session);

  const createRunner = surroundings.createRunner ?? (await loadRunner(settings.runner));
  const { label } = ledger.holder;
  const runner = await createRunner({ settings, places, owner, profiles: [...profiles.values()], label, notice });
  const sandboxes = new Sandboxes({ runner, variables: await variables, onGuardLoss, notice });
  undo(() => sandboxes.close());
  const pool = new Pool(sandboxes, settings);
  undo(() => pool.close());
  const homes = new Homes(places.root, owner, limits.homes);
  if (settings.warm > 0 && homes.canProvide(DEFAULT_HOME)) {
    pool.expect({ profile: pickProfile(profiles), home: DEFAULT_HOME, homeFolder: homes.provide(DEFAULT_HOME) });
  }

  presence.lost.throwIfAborted();
  const registrar = new Registrar({
    folder,
    ledger,
    reserve,
    observer,
    session,
    keepBeating: () => presence.holds(),
    notice,
  });
  answerOpenClaims({ folder, ledger, observer }, registrar, session);
  const hasImages = settings.runner !== "local";
  const shared = { folder, ledger, registrar };
  const dispatcher = new Dispatcher({ ...shared, homes, pool, terminal, profiles, limits, concurrency, hasImages });
  next = () => dispatcher.next;
  let rounds = 0;
  const onRound = () => {
    for (const sandbox of dispatcher.sandboxesInUse) sandboxes.patrol(sandbox);
    if (++rounds % TEND_EVERY_ROUNDS === 0) pool.tend();
  };
  const history = new History(folder, settings.historyMs);
  const service = new Service({ ...shared, dispatcher, presence, history, keep, poll, onRound, notice });
  journal.tend();
  return { places, session, ledger, finished: service.finished, stop: () => service.stop() };
}

/** Starts a watcher and resolves once it is ready. What was set up is taken down in reverse, however it ends. */
export async function runWatcher(settings: Settings, surroundings: Surroundings): Promise<RunningWatcher> {
  const steps: (() => unknown)[] = [];
  async function takeDown(): Promise<void> {
    for (const step of steps.reverse()) {
      try {
        await step();
      } catch (error) {
        surroundings.notice(messageOf(error));
      }
    }
  }
  try {
    const watcher = await assemble(settings, surroundings, (step) => steps.push(step));
    return { ...watcher, finished: watcher.finished.finally(takeDown) };
  } catch (error) {
    await takeDown();
    throw error;
  }
}
