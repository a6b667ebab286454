import { join, relative, resolve } from "node:path";
import { codeOf, messageOf, tolerate } from "@postern/protocol";
import { findProgram, isWithin, readStoredIfWhole, writeStored } from "@postern/system";
import * as z from "zod";
import { Git, type Owner } from "../git.ts";
import { digest, statOf } from "../trusted-files.ts";
import { configFiles, parseListing, type Setting, Settings, valueIn } from "./config-file.ts";
import { type Location, objectFolders, submodulesOf, Unusable } from "./locate.ts";
import { usefulSettings } from "./shared-config.ts";

/** One of the user's repositories. */
export interface Repository extends Location {
  /** The path to its git folder: from the main one's, or if it starts with a slash, from the top of the work tree. */
  id: string;
  /** Git as the user runs it, on the user's own git folder. */
  git: Git;
  /** The settings in force that Postern has a use for, free of credentials. */
  config: Setting[];
  /** The files that they could come from. */
  configFiles: string[];
  objects: string[];
  lfsObjects: string;
}

export const isSubmodule = ({ id }: Repository): boolean => id !== "." && !id.endsWith("/.git");

export const isPartial = ({ config }: Repository): boolean =>
  config.some(([name]) => /\.(promisor|partialclone)$/.test(name));

const answerOf = <T>(topic: string, answer: z.ZodType<T>) => ({
  topic,
  what: "an answer of git's",
  version: 1,
  schema: z.object({ key: z.string(), answer }),
});
type Answer<T> = ReturnType<typeof answerOf<T>>;
const TRACKS = answerOf("tracks", z.boolean());
const CONFIG = answerOf<Setting[]>("config", Settings);

/** Changes when git is installed or upgraded. */
function gitStamp(): number | undefined {
  try {
    return statOf(findProgram("git"))?.ctimeMs;
  } catch (error) {
    return tolerate("ENOENT", "untrusted_program")(error);
  }
}

async function askConfig(gitDir: string, git: Git): Promise<Setting[]> {
  // `git config` alone is content with a repository that this git is too old for.
  const [listed] = await Promise.all([
    // Not as the work tree's owner, who may be unable to read the config of whoever runs Postern.
    new Git({ gitDir, userConfig: true }).text(["config", "--list", "-z"], { asConfigured: true }),
    git.text(["rev-parse", "--git-dir"]),
  ]);
  return usefulSettings(parseListing(listed));
}

/** Asks git about the user's repositories, and remembers the answers for as long as the files behind them stay. */
export class RepositorySurvey {
  readonly #workspace: string;
  readonly #store: string;
  readonly #owner: Owner;

  constructor(workspace: string, store: string, owner: Owner) {
    this.#workspace = workspace;
    this.#store = store;
    this.#owner = owner;
  }

  /** A repository and then its submodules in the work tree. Throws Unusable. */
  repositories(main: Location, id = "."): Promise<Repository[]> {
    const modules = submodulesOf(main).filter(({ top }) => top !== this.#workspace && isWithin(this.#workspace, top));
    return Promise.all(
      [{ ...main, id: "." }, ...modules].map((one) => this.#describe({ ...one, id: join(id, one.id) })),
    );
  }

  /**
   * Whether a repository above the work tree tracks anything in it. A folder that merely lies beneath one, as all do
   * beneath a repository of dotfiles, is no reason to show a sandbox its history. A yes stands for good.
   */
  async tracksWorkspace({ top, gitDir }: Location): Promise<boolean> {
    if (readStoredIfWhole(TRACKS, this.#file(TRACKS, gitDir))?.answer) return true;
    return this.#remembered(TRACKS, gitDir, statOf(join(gitDir, "index"))?.ctimeMs, async () => {
      const pathspec = `:(top,literal)${relative(top, this.#workspace)}/`;
      return (await this.#gitOn(gitDir).bytes(["ls-files", "-z", "--", pathspec])).length > 0;
    });
  }

  async #describe(place: Location & { id: string }): Promise<Repository> {
    const { gitDir, commonDir } = place;
    const git = this.#gitOn(gitDir);
    const variables = Object.keys(process.env).filter((name) => name.startsWith("GIT_CONFIG_"));
    const files = configFiles(commonDir, gitDir);
    const sources = [...files, variables.map((name) => [name, process.env[name]])];
    const config = await this.#remembered(CONFIG, gitDir, sources, () => askConfig(gitDir, git));
    const lfsObjects = resolve(commonDir, valueIn(config, "lfs.storage") ?? "lfs", "objects");
    const objects = objectFolders(join(commonDir, "objects"));
    return { ...place, git, config, configFiles: [...files.keys()], lfsObjects, objects };
  }

  #gitOn(gitDir: string): Git {
    return new Git({ gitDir, userConfig: true, owner: this.#owner });
  }

  #file({ topic }: { topic: string }, gitDir: string): string {
    return join(this.#store, `${topic}-${digest(gitDir)}.json`);
  }

  async #remembered<T>(format: Answer<T>, gitDir: string, sources: unknown, ask: () => Promise<T>): Promise<T> {
    const key = digest(JSON.stringify([sources, gitStamp()]));
    const known = readStoredIfWhole(format, this.#file(format, gitDir));
    if (known?.key === key) return known.answer;
    const answer = await ask().catch((error) => {
      throw codeOf(error)?.startsWith("git_") ? new Unusable(messageOf(error)) : error;
    });
    writeStored(format, this.#file(format, gitDir), { key, answer }, { fsync: false });
    return answer;
  }
}
