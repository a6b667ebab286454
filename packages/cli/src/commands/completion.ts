import { printable } from "@postern/protocol";
import type { Command } from "commander";
import { candidates } from "../candidates.ts";
import { print } from "../say.ts";

/** Each asks `postern __complete` for lines of a word, a tab and a description, and offers files when there are none. */
const SCRIPTS = {
  bash: `_postern() {
  local word rest
  COMPREPLY=()
  while IFS=$'\\t' read -r word rest; do
    COMPREPLY+=("$word")
  done < <(postern __complete -- "\${COMP_WORDS[@]:1:COMP_CWORD}" 2>/dev/null)
}
complete -o default -F _postern postern`,

  zsh: `#compdef postern
_postern() {
  local -a found
  found=(\${(f)"$(postern __complete -- "\${(@)words[2,CURRENT]}" 2>/dev/null)"})
  found=("\${(@)found/$'\\t'/:}")
  if [[ -n $found[1] ]]; then _describe postern found; else _files; fi
}
if [[ $funcstack[1] == _postern ]]; then _postern; else compdef _postern postern; fi`,

  fish: `function __postern_complete
  set -l words (commandline -opc)
  set -l current (commandline -ct)
  set -l found (postern __complete -- $words[2..] "$current" 2>/dev/null)
  if set -q found[1]
    printf '%s\\n' $found
  else
    __fish_complete_path "$current"
  end
end
complete -c postern -f -a '(__postern_complete)'`,
};

export const completion = (shell: keyof typeof SCRIPTS): Promise<void> => print(SCRIPTS[shell]);

export async function complete(program: Command, words: string[]): Promise<void> {
  const found = candidates(program, words);
  if (found.length > 0) await print(found.map((pair) => pair.map(printable).join("\t")).join("\n"));
}
