import { join, relative } from "node:path";
import type { FileBytes } from "../git-files.ts";

/** The hooks that can stop a commit, and that `--no-verify` skips. */
const CHECKS = ["pre-commit", "commit-msg", "pre-merge-commit"];
/** As deep as `hooks`, so that a hook finds its neighbours and the git folder as it would there. */
const ORIGINALS = "user-hooks";
/** A script's interpreter, and the programs that it looks for. */
const NEEDS = /^#! *(?:\/usr\/bin\/env +)?([\w/][\w./-]*)|\b(?:command -v|which|hash) +(\w[\w.-]*)/g;

function wrapper(name: string, needs: string[]): string {
  const wayOut = "install it in the sandbox or its image, or skip the hook with --no-verify";
  return `#!/bin/sh
"$(dirname "$0")/../${ORIGINALS}/${name}" "$@" && exit
status=$? lacks=
for program in ${needs.join(" ")}; do command -v $program >/dev/null || lacks="$lacks $program"; done
[ -z "$lacks" ] && [ $status = 127 ] && lacks=" the program named above"
[ -n "$lacks" ] && echo "postern: your ${name} hook needs$lacks, which this sandbox lacks: ${wayOut}" >&2
exit $status
`;
}

/** Among the files for a private git folder, has each hook that checks a commit say so when it fails for lack of a program. */
export function explainHooks(files: Map<string, FileBytes | { link: string }>): void {
  const hooks = [...files].filter(([path]) => path.startsWith("hooks/"));
  for (const name of CHECKS) {
    const hook = files.get(join("hooks", name));
    if (!hook || "link" in hook || !((hook.mode ?? 0) & 0o100)) continue;
    for (const [path, file] of hooks) files.set(join(ORIGINALS, relative("hooks", path)), file);
    const found = [...Buffer.from(hook.bytes).toString().matchAll(NEEDS)];
    const needs = new Set(found.flatMap(([, interpreter, program]) => interpreter ?? program ?? []));
    files.set(join("hooks", name), { bytes: wrapper(name, [...needs]), mode: 0o755 });
  }
}
