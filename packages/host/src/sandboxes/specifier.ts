import { statSync } from "node:fs";
import { debugFailure } from "@postern/protocol";
import type { Owner } from "@postern/settings";
import type { WorkTreeView } from "@postern/work-tree";
import type { HostFacts } from "../policy/specification.ts";
import { type SandboxKind, type SandboxSpec, specify } from "../policy/specification.ts";
import type { Homes } from "../record/homes.ts";
import type { TemporaryFolders } from "../record/temporary-folders.ts";
import { provideMountPoints } from "../work-tree/mount-points.ts";
import type { WorkTrees } from "../work-tree/work-trees.ts";

export interface SpecifierParts {
  facts: Omit<HostFacts, "homeFolder" | "variables">;
  owner: Owner;
  homes: Homes;
  temporary: TemporaryFolders;
  workTrees: WorkTrees;
}

/** A specification, and the state of the disk that it was made from. */
export interface Blueprint {
  /** How it gets the work tree. Absent when that is an empty one, and on the local runner. */
  git?: WorkTreeView | undefined;
  spec: SandboxSpec;
  /** Differs as soon as a sandbox started now would mount other files. */
  fingerprint: string;
}

/** Looks up the facts that `specify` needs, and creates a home on first use. */
export class Specifier {
  readonly #parts: SpecifierParts;

  constructor(parts: SpecifierParts) {
    this.#parts = parts;
  }

  /** Throws `denied`. */
  async blueprint(kind: SandboxKind, id: string): Promise<Blueprint> {
    const { facts, owner, homes, temporary, workTrees } = this.#parts;
    const { profile, home } = kind;
    const git = await workTrees.of(profile)?.viewFor(workTrees.needOf(kind, id));
    const variables = git?.env ?? (await workTrees.variables());
    const homeFolder = home === null ? temporary.provide(id, "home") : await homes.provide(home);
    const workspace =
      profile.workspace === null ? temporary.provide(id, "work") : (profile.workspace ?? facts.workspace);
    const tree = git?.tree ?? workspace;
    const mounts = [...(git ? workTrees.mountsOf(kind, git) : []), ...profile.mounts];
    const place = (tree: string) => provideMountPoints({ tree, home: homeFolder }, mounts, git?.covers ?? [], owner);
    // In the user's folder too, or the folders above a mount would be taken for deleted there.
    const points = facts.systemFiles && [...(git?.copy ? [workspace] : []), tree].map(place);
    const spec = specify(
      { ...kind, profile: { ...profile, mounts } },
      { ...facts, git, variables, homeFolder, workspace },
    );
    const sources = [...spec.mounts.map(({ source }) => source), spec.egress ?? "/"];
    const inodes = sources.map((path) => statSync(path, { throwIfNoEntry: false })?.ino);
    return { spec, git, fingerprint: JSON.stringify([spec.mounts, inodes, points]) };
  }

  async isCurrent(kind: SandboxKind, { id, fingerprint }: Blueprint & { id: string }): Promise<boolean> {
    try {
      return (await this.blueprint(kind, id)).fingerprint === fingerprint;
    } catch (error) {
      return debugFailure("checking a spare")(error) ?? false;
    }
  }
}
