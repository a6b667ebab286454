#!/bin/sh
":" /*
# The top of dist/cli.js: a script to the shell, and a comment to Node. It finds a Node that no sandbox can have written,
# by the rule of packages/system/src/program-path.ts, and runs nothing from the user's PATH meanwhile.
case $XDG_STATE_HOME in /?*) postern_marks=$XDG_STATE_HOME ;; *) postern_marks=$HOME/.local/state ;; esac
postern_marks=$postern_marks/postern/writable-v1
# Before its first run a work tree has no mark, so the current folder counts too, unless it is too wide to be one.
case $HOME/ in "${PWD%/}"/*) postern_here= ;; *) postern_here=$PWD ;; esac
case $postern_here in /usr | /usr/*) postern_here= ;; esac

marked() {
  above=$1
  while [ -n "$above" ]; do
    if [ "$above" -ef "$postern_here" ] || [ -e "$postern_marks$above/.sandbox-writable" ]; then return 0; fi
    above=${above%/*}
  done
  return 1
}

trusted() {
  case ${1%/} in [!/]* | *"/node_modules/.bin") return 1 ;; esac
  [ ! -e "$1/../pyvenv.cfg" ] && ! marked "$1" && cd -P "$1" 2>/dev/null && ! marked "$PWD"
}

# Every link on the way to a file counts. It changes the current folder, so it belongs in a subshell.
trusted_file() {
  file=$1
  while trusted "${file%/*}/"; do
    [ -L "$file" ] || return 0
    target=$(readlink "$file") || break
    case $target in /*) file=$target ;; *) file=$PWD/$target ;; esac
  done
  return 1
}

find_node() {
  set -f
  IFS=:
  set -- $PATH
  PATH=/usr/bin:/bin:/run/current-system/sw/bin
  for folder; do
    case $folder in /*) ;; *) continue ;; esac
    [ -f "$folder/node" ] && [ -x "$folder/node" ] && trusted_file "$folder/node" || continue
    case $folder in
      # A version manager would run the Node that a file in the current folder names.
      *"/shims" | *"/.volta/bin") cd / && PATH=$folder:$PATH:/usr/local/bin:/opt/homebrew/bin node -p process.execPath && return ;;
      *) printf %s "$folder/node" && return ;;
    esac
  done
}

# npm sets NODE_OPTIONS from the project's .npmrc, so only options that name no file stay.
harmless_options() {
  set -f
  for option in $NODE_OPTIONS; do
    case $option in
      --max[-_]*[-_]size=* | --use-*-ca | --dns-result-order=* | --no-warnings | --no-deprecation) printf '%s ' "$option" ;;
    esac
  done
}
[ -z "$NODE_OPTIONS" ] || NODE_OPTIONS=$(harmless_options)
unset NODE_PATH NODE_COMPILE_CACHE NODE_V8_COVERAGE NODE_REDIRECT_WARNINGS NODE_ICU_DATA
[ -z "$OPENSSL_CONF" ] || (PATH=/usr/bin:/bin && [ -e "$OPENSSL_CONF" ] && trusted_file "$OPENSSL_CONF") || unset OPENSSL_CONF

# Node parses all of NODE_EXTRA_CA_CERTS as it starts, so the commands that need none of it get it under another name.
case $1 in launch | exec | run | attach | cancel | done | ping | ps)
  export POSTERN_SET_ASIDE="$NODE_EXTRA_CA_CERTS"
  unset NODE_EXTRA_CA_CERTS
  ;;
esac

postern_node=$(find_node)
# Without the "--", Node would look for --env-file among the CLI's own arguments, and take NODE_OPTIONS from that file.
[ -z "$postern_node" ] || exec "$postern_node" -- "$0" "$@"
echo "postern: the PATH has no node outside this folder and those that sandboxes can write: install Node elsewhere" >&2
echo "postern: to trust a folder that was a work tree, delete its .sandbox-writable under $postern_marks" >&2
exit 125
*/
