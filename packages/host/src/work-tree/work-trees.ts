import type { Profile } from "@postern/settings";
import { WorkTree, type WorkTreeParts } from "./work-tree.ts";

/** The host's work tree, and those that profiles have of their own. */
export class WorkTrees {
  readonly #byPath = new Map<string | undefined, WorkTree>();

  /** Throws `invalid_config`. */
  constructor(parts: WorkTreeParts) {
    for (const path of new Set(parts.profiles.map(({ workspace }) => workspace))) {
      if (path === null) continue;
      const places = { ...parts.places, workspace: path ?? parts.places.workspace };
      const profiles = parts.profiles.filter(({ workspace }) => workspace === path);
      this.#byPath.set(path, new WorkTree({ ...parts, places, profiles }));
    }
  }

  get main(): WorkTree {
    return this.#byPath.get(undefined) as WorkTree;
  }

  /** Undefined for a profile whose sandboxes each get an empty one. */
  of({ workspace }: Profile): WorkTree | undefined {
    return workspace === null ? undefined : this.#byPath.get(workspace);
  }

  async open(): Promise<void> {
    for (const tree of this.#byPath.values()) await tree.open();
  }

  async close(): Promise<void> {
    await Promise.all([...this.#byPath.values()].map((tree) => tree.close()));
  }
}
