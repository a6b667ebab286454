import { dotenvValues, placeholdersIn, type Slot, slotsIn } from "@postern/system";
import { readAt } from "../../files/content.ts";
import { Side } from "../../files/side.ts";
import { type TreePath, textOf } from "../../files/tree-path.ts";
import { hasSecretName, masked, secretsFinder, takesPlaceholders } from "./findings.ts";

const MOST_BYTES = 256 * 1024 * 1024;
/** In YAML, or in JSON. */
const STORE_LINE = /^([ \t]*"?storeDir"?: )(.+?)(,?)$/m;

/** pnpm notes its store's path there, and refuses to work with another store. Each side has its own. */
export const isPnpmManifest = (path: TreePath): boolean => /(^|\/)node_modules\/\.modules\.yaml$/.test(path);

/** The manifest as `side` can use it: with the store that its own names, or else empty, which pnpm takes for none. */
export function manifestFor(side: Side, path: TreePath, bytes: Buffer | undefined): Buffer {
  using own = side.findExactly(path)?.kind === "file" ? side.read(path) : undefined;
  const store = STORE_LINE.exec(own?.bytes?.toString() ?? "")?.[2];
  const text = store && bytes?.toString().replace(STORE_LINE, (_, name, _other, comma) => name + store + comma);
  return Buffer.from(text ?? "");
}

function usersText(workspace: string, path: TreePath): string {
  using side = new Side(workspace);
  if (side.findExactly(path)?.kind !== "file") return "";
  using content = side.read(path);
  const { bytes, fd, size } = content;
  return (bytes ?? readAt(fd as number, Buffer.allocUnsafe(Math.min(size, MOST_BYTES)), 0)).toString("latin1");
}

/** The user's file as a sandbox has it, as far as that is a matter of placeholders. */
export const withPlaceholders = (path: TreePath, bytes: Buffer): Buffer =>
  takesPlaceholders(path) ? Buffer.from(masked(bytes.toString("latin1")), "latin1") : bytes;

/**
 * What may be written at the user's path for a sandbox's bytes, or why nothing may. A value is put back only in the
 * file that it came from, and only where the next sandbox would not see it.
 */
export function withUsersValues(workspace: string, path: TreePath, bytes: Buffer): Buffer | string {
  if (isPnpmManifest(path)) {
    using side = new Side(workspace);
    return manifestFor(side, path, bytes);
  }
  const text = bytes.toString("latin1");
  const all = placeholdersIn(text);
  const mine = all.length > 0 ? usersText(workspace, path) : "";
  const used = new Map(
    all.flatMap(({ placeholder, name }) => (mine.includes(placeholder) ? [] : [[placeholder, name]])),
  );
  if (!mine || used.size === 0) return bytes;
  if (!takesPlaceholders(path)) {
    const values = [...used.values()].flatMap((name) => [
      process.env[name],
      ...dotenvValues(workspace, name).map(({ value }) => value),
    ]);
    const isReal =
      hasSecretName(path) ||
      secretsFinder(
        path,
        values.flatMap((value) => value || []),
      )(mine).length > 0;
    return isReal ? "it has a placeholder where yours has a secret: make it again on this machine" : bytes;
  }
  const slots = new Map(slotsIn(mine).map((slot) => [slot.placeholder, slot]));
  let restored = text;
  for (const [placeholder, name] of used) {
    const value = slots.get(placeholder)?.text;
    if (value === undefined)
      return `it has a placeholder for ${name}, which your file has no value for: edit yours by hand`;
    restored = restored.replaceAll(placeholder, () => value);
  }
  const staysOut = ({ secret, placeholder }: Slot) =>
    secret || (used.has(placeholder) && !slots.get(placeholder)?.secret);
  const seen = masked(restored, staysOut);
  for (const [placeholder, name] of used) {
    const value = slots.get(placeholder)?.text ?? "";
    if (seen.split(value).length > text.split(value).length)
      return `it moves your ${name} to where a sandbox would see it: edit yours by hand`;
  }
  return Buffer.from(restored, "latin1");
}

/**
 * Why the user's file must not give way to `bytes`, or be deleted: a sandbox has moved it, so a value would be left only
 * as a placeholder. `unfilled` are those that the same changes write, each with a path.
 */
export function lostByMove(
  workspace: string,
  path: TreePath,
  bytes: Buffer | undefined,
  unfilled: Map<string, TreePath>,
): string | undefined {
  if (unfilled.size === 0 || !takesPlaceholders(path)) return undefined;
  const lost = slotsIn(usersText(workspace, path)).find(
    ({ placeholder, text }) => unfilled.has(placeholder) && text !== placeholder && !bytes?.includes(text, "latin1"),
  );
  if (!lost) return undefined;
  const other = textOf(unfilled.get(lost.placeholder) as TreePath);
  return `it has your ${lost.name}, for which ${other} has only a placeholder: move your values by hand`;
}
