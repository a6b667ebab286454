import { join } from "node:path";
import { debugFailure } from "@postern/protocol";
import type { GitFiles } from "../git-files.ts";
import { parseConfig } from "./config-file.ts";

/** What `git init` and `git clone` write. */
const PLAIN_SETTING =
  /^(core\.(repositoryformatversion|filemode|bare|logallrefupdates|ignorecase|precomposeunicode|symlinks)|extensions\.(objectformat|refstorage)|user\.(name|email)|remote\..+\.(url|fetch|tagopt)|branch\..+\.(remote|merge))$/;
/** Anything fancier might be read one way here and another by git. */
const PLAIN_LINE = /^(\[\w+( "[\w./-]+")?\]|\t\w+ = (?!.*::)[\w .,/:@+*~'-]+)?$/;
const LEADS_ON = /^(commondir|alternates|config\.worktree|rebase-merge|rebase-apply|modules)$/i;

function holdsOnlyPlainFiles(folder: GitFiles, path: string): boolean {
  return folder.list(path).every((entry) => {
    if (LEADS_ON.test(entry.name)) return false;
    if (entry.isDirectory()) return holdsOnlyPlainFiles(folder, join(path, entry.name));
    return entry.isFile() && (path.toLowerCase() !== "hooks" || entry.name.endsWith(".sample"));
  });
}

/** Whether a git folder is as a fresh clone's: it has no hook, link or setting through which git would run or write anything. */
export function isInert(folder: GitFiles): boolean {
  try {
    const config = folder.text("config") ?? "";
    const isPlain = config.split("\n").every((line) => PLAIN_LINE.test(line));
    return (
      isPlain && parseConfig(config).every(([name]) => PLAIN_SETTING.test(name)) && holdsOnlyPlainFiles(folder, ".")
    );
  } catch (error) {
    return debugFailure("examining a git folder")(error) ?? false;
  }
}
