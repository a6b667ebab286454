import { createHash } from "node:crypto";
import { existsSync, readFileSync, writeFileSync } from "node:fs";
import { dirname, join } from "node:path";
import { debugFailure, decodeText } from "@postern/protocol";
import { hidePredicate } from "@postern/settings";
import {
  isExampleFile,
  isSecretFile,
  looksRandom,
  makeOwnFolder,
  placeholderFor,
  readDotenvFiles,
  type Slot,
  shareOwner,
  slotsIn,
  withPlaceholdersAt,
} from "@postern/system";
import { type Content, contentOf, pour } from "../../files/content.ts";
import { isNamelessDraft, originalsOf } from "../../files/names.ts";
import type { Side } from "../../files/side.ts";
import { childOf, nameOf, parentOf, type TreePath, textOf, toTreePath } from "../../files/tree-path.ts";
import { statOf } from "../../git/trusted-files.ts";
import type { CopyPolicy } from "../about.ts";
import {
  checkedAsCopied,
  hasSecretName,
  isSourceFile,
  search,
  secretsFinder,
  takesPlaceholders,
  valuesFinder,
} from "./findings.ts";
import { TrackedFiles } from "./tracked-files.ts";

/** A shorter key is a dummy, as for a local model, and would be found in unrelated words. */
const SHORTEST_KEY = 16;
const MOST_KEY_BYTES = 16 * 1024;
/** So many of the secrets in one file of a sandbox's are remembered as its own. */
const MOST_OWN = 50;
const MOST_OWN_DOTENV_BYTES = 64 * 1024;
const WITHHELD: Admitted = { masked: true };

/** What the copy gets of a file. */
export interface Admitted {
  content?: Content | undefined;
  masked?: boolean;
}

/** The keys that a proxy of this user's could hold, with one character for each byte. They are never stored. */
export function keysOf({ keys }: CopyPolicy): string[] {
  const read = (file: string) => {
    const stats = statOf(file);
    return stats?.isFile() && stats.size <= MOST_KEY_BYTES ? decodeText(readFileSync(file)) : "";
  };
  const values = [...(keys?.variables ?? []).map((name) => process.env[name] ?? ""), ...(keys?.files ?? []).map(read)];
  return [...new Set(values.map((value) => toTreePath(value.trim())))]
    .filter((key) => key.length >= SHORTEST_KEY)
    .sort();
}

/** A set of texts on disk, which several processes may add to. It keeps only their hashes. */
class Marks {
  readonly #folder: string | undefined;

  constructor(folder: string | undefined) {
    this.#folder = folder;
  }

  has(text: string): boolean {
    return this.#folder !== undefined && existsSync(this.#fileOf(text));
  }

  add(text: string): void {
    if (this.#folder === undefined || this.has(text)) return;
    makeOwnFolder(this.#folder);
    writeFileSync(this.#fileOf(text), "");
    shareOwner(this.#fileOf(text));
  }

  #fileOf(text: string): string {
    return join(this.#folder ?? "", createHash("sha256").update(text).digest("hex"));
  }
}

export interface WithholdingParts {
  policy: CopyPolicy;
  workspace: string;
  owner: { uid: number; gid: number };
  /** The copy's own folder. A branch's checkout has none. */
  folder?: string | undefined;
  user(): Side;
}

/** Decides what a sandbox gets of the user's files that hold secrets. */
export class Withholding {
  readonly tracked: TrackedFiles;
  readonly #parts: WithholdingParts;
  readonly #keys: string[];
  readonly #shows: (path: string) => boolean;
  /** The paths that any copy of this work tree has had to go without. */
  readonly #withheld: Marks;
  /** The secrets that this copy's sandboxes made, each with its path. */
  readonly #own: Marks;
  /** Whether each has a withheld file. This and the next hold for one pass. */
  readonly #folders = new Map<TreePath, boolean>();
  #known: string[] | undefined;

  constructor(parts: WithholdingParts) {
    const { policy, workspace, owner, folder } = parts;
    this.#parts = parts;
    this.tracked = new TrackedFiles(workspace, owner);
    this.#keys = keysOf(policy);
    this.#shows = policy.show?.length ? hidePredicate(policy.show) : () => false;
    this.#withheld = new Marks(folder && join(dirname(folder), "withheld"));
    this.#own = new Marks(folder && join(folder, "own-secrets"));
  }

  refresh(): void {
    this.#known = undefined;
    this.#folders.clear();
    this.tracked.refresh();
  }

  async admit(path: TreePath, content: Content): Promise<Admitted> {
    const admitted = await this.#judge(path, content);
    if (admitted.masked) this.#withheld.add(path);
    return admitted;
  }

  /** Whether a sandbox gets less than all of what the user has at a path now. */
  async withholds(path: TreePath): Promise<boolean> {
    const user = this.#parts.user();
    if (user.findExactly(path)?.kind !== "file") return false;
    using content = user.read(path);
    return (await this.#judge(path, content)).masked ?? false;
  }

  /** Whether a file that was withheld need no longer be, since the user has given it to git. */
  async isCommittedSince(path: TreePath): Promise<boolean> {
    if (!(await this.tracked.has(path))) return false;
    return (await this.withholds(path).catch(debugFailure("judging a withheld file again"))) === false;
  }

  /** A sandbox's file is coming home. With `show`, what it holds may have been the user's. */
  noteOwn(path: TreePath, { bytes, id }: Content): void {
    if (!bytes || this.#parts.policy.show?.length) return;
    const text = bytes.toString("latin1");
    const secrets = takesPlaceholders(path)
      ? slotsIn(text.slice(0, MOST_OWN_DOTENV_BYTES)).flatMap((slot) => (slot.secret ? slot.text : []))
      : [...(hasSecretName(path) ? [`${id}`] : []), ...secretsFinder(path, [])(text)];
    for (const secret of secrets.slice(0, MOST_OWN)) this.#own.add(`${path}\0${secret}`);
  }

  /** One of the user's hooks, with a placeholder for each secret. No hook comes home, so none has to be put back. */
  maskHook(bytes: Buffer): Buffer {
    let text = bytes.toString("latin1");
    for (const secret of secretsFinder("", [...this.#keysToKeep(), ...this.#dotenvSecrets()])(text)) {
      if (!this.#isShown(secret)) text = text.replaceAll(secret, placeholderFor("hook"));
    }
    return Buffer.from(text, "latin1");
  }

  async #judge(path: TreePath, content: Content): Promise<Admitted> {
    if (content.kind !== "file" || content.size === 0 || this.#shows(textOf(path))) return { content };
    const { workspace, policy } = this.#parts;
    const isKeyFile = policy.keys?.files.includes(`${workspace}/${textOf(path)}`);
    if (isKeyFile || (await this.tracked.isEncrypted(path)) || (await this.#isDraft(path))) return WITHHELD;
    const text = takesPlaceholders(path) ? content.bytes?.toString("latin1") : undefined;
    if (text !== undefined && !text.includes("\0")) return this.#withPlaceholders(path, content, text);
    const keys = this.#keysToKeep();
    const find = secretsFinder(path, [...keys, ...this.#dotenvSecrets()]);
    const found = await search(content, find);
    if (found.some((secret) => keys.includes(secret))) return WITHHELD;
    if (hasSecretName(path) && !content.id) await pour(content);
    const secrets = [...(hasSecretName(path) ? [`${content.id}`] : []), ...found].filter((one) => !this.#isShown(one));
    if (secrets.length === 0) return { content: checkedAsCopied(content, find, found) };
    const isPublic = await this.#publicTest(path, content);
    return secrets.every(isPublic) ? { content: checkedAsCopied(content, find, found) } : WITHHELD;
  }

  async #withPlaceholders(path: TreePath, content: Content, text: string): Promise<Admitted> {
    const { show = [], keys } = this.#parts.policy;
    const slots = slotsIn(text).filter(({ name }) => !show.includes(name));
    const keysIn = valuesFinder(this.#keysToKeep());
    const isPublic = slots.some(({ secret }) => secret) ? await this.#publicTest(path, content) : () => true;
    const isBound = ({ name, text }: Slot) => keys?.variables.includes(name) && text.length >= SHORTEST_KEY;
    const chosen = slots.filter(
      (slot) =>
        keysIn(slot.text).length > 0 ||
        keys?.bound.includes(slot.name) ||
        ((slot.secret || isBound(slot)) && !isPublic(slot.text)),
    );
    const shown = withPlaceholdersAt(text, chosen);
    if (keysIn(shown).length > 0) return WITHHELD;
    return shown === text ? { content } : { content: contentOf(content, Buffer.from(shown, "latin1")), masked: true };
  }

  /**
   * Tells the secrets of a file that sandboxes have anyway: their own, and those in git. A sandbox can stage any name,
   * but not bytes that it has never seen. So where it could have chosen the name, git must have the secret itself.
   */
  async #publicTest(path: TreePath, { id, bytes }: Content): Promise<(secret: string) => boolean> {
    const isOwn = (secret: string) => this.#own.has(`${path}\0${secret}`);
    if (!(await this.tracked.has(path))) return isOwn;
    if (!takesPlaceholders(path) && !isSecretFile(nameOf(path)) && !this.#withheld.has(path)) return () => true;
    const staged = await this.tracked.stagedText(path);
    if (takesPlaceholders(path) && !staged.includes("\0")) {
      const values = new Set(slotsIn(staged).map(({ text }) => text.replaceAll("\r", "")));
      return (secret) => isOwn(secret) || values.has(secret.replaceAll("\r", ""));
    }
    const isAsStaged = staged.replaceAll("\r", "") === bytes?.toString("latin1").replaceAll("\r", "");
    // For a file in LFS, git has its hash.
    return (secret) => isOwn(secret) || isAsStaged || staged.includes(secret) || staged.includes(`sha256:${id}`);
  }

  async #isDraft(path: TreePath): Promise<boolean> {
    const [folder, name] = [parentOf(path), nameOf(path)];
    let isDraft = isNamelessDraft(name) && !isSourceFile(name) && this.#hasSecrets(folder);
    for (const original of isExampleFile(name) ? [] : originalsOf(name).map((one) => childOf(folder, one))) {
      // An editor may have moved the file itself away for the moment.
      isDraft ||= this.#isKnownSecret(original) || (await this.withholds(original));
    }
    return isDraft && (this.#withheld.has(path) || !(await this.tracked.has(path)));
  }

  #isKnownSecret(path: TreePath): boolean {
    return (hasSecretName(path) || this.#withheld.has(path)) && !this.#shows(textOf(path));
  }

  #hasSecrets(folder: TreePath): boolean {
    const isSecret = (name: string) => !isNamelessDraft(name) && this.#isKnownSecret(childOf(folder, name));
    if (!this.#folders.has(folder)) this.#folders.set(folder, this.#parts.user().list(folder).some(isSecret));
    return this.#folders.get(folder) as boolean;
  }

  #keysToKeep(): string[] {
    return this.#keys.filter((key) => !this.#isShown(key));
  }

  /** Whether it is the value of a variable that `show` names. */
  #isShown(secret: string): boolean {
    return this.#parts.policy.show?.some((name) => process.env[name]?.trim() === secret) ?? false;
  }

  /** The generated secrets of the dotenv files at the top, which builds and logs repeat. */
  #dotenvSecrets(): string[] {
    const { workspace, policy } = this.#parts;
    this.#known ??= readDotenvFiles(workspace, 0).flatMap(([file, whole]) =>
      slotsIn(this.#shows(file) ? "" : whole).flatMap(({ name, text, secret }) => {
        const isOut = secret && !policy.show?.includes(name) && !this.#own.has(`${toTreePath(file)}\0${text}`);
        return isOut && looksRandom(text) ? text : [];
      }),
    );
    return this.#known;
  }
}
