/**
 * Whom a folder's owner has chosen to share it with. The modes that `mkdir` gives under the usual umasks (755, 775 and
 * 750) were not chosen, and share it with nobody.
 */
export function sharedWith(mode: number): "everyone" | "group" | undefined {
  if (mode & 0o002) return "everyone";
  return (mode & 0o027) === 0o020 ? "group" : undefined;
}
