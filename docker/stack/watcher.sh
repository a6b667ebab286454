#!/bin/sh
# The entry point of a stack's watcher service.
set -eu
. /opt/postern/stack/config.sh
# Different work trees may have the same path in here, and each is to have homes and records of its own.
tree=$(printf %s "${WORK_TREE_SOURCE:-$POSTERN_WORKSPACE}" | sha256sum | cut -c 1-12)
export POSTERN_ROOT=/var/lib/postern/root-$tree XDG_STATE_HOME=/var/lib/postern/user-$tree

# Copies a folder's contents, and gives what is root's to the owner of the stack's folder.
take_over() {
  mkdir -p "$2"
  [ ! -d "$1" ] || cp -a "$1/." "$2"
  find "$2" -user 0 -exec chown -h "$(stat -c %u:%g "$STACK_KEPT")" {} +
}

# A written stack keeps its work in the user's state folder. What an older one left in the volume moves there.
if [ -n "${STACK_KEPT:-}" ]; then
  if [ ! -d "$STACK_KEPT/root" ]; then
    rm -rf "$STACK_KEPT/draft"
    take_over "$POSTERN_ROOT" "$STACK_KEPT/draft"
    mv "$STACK_KEPT/draft" "$STACK_KEPT/root"
  fi
  if [ ! -L "$POSTERN_STATE/journal" ]; then
    take_over "$POSTERN_STATE/journal" /var/lib/postern/journal
    rm -rf "$POSTERN_STATE/journal"
    mkdir -p -m 700 "$POSTERN_STATE"
    ln -s /var/lib/postern/journal "$POSTERN_STATE/journal"
  fi
  POSTERN_ROOT=$STACK_KEPT/root XDG_STATE_HOME=/var/lib/postern/user
fi

# An agent brings its own image, unless one is named.
export POSTERN_IMAGE="${POSTERN_IMAGE:-${POSTERN_AGENT:+postern-agent-$POSTERN_AGENT}}"

# This takes the place of the user's own git config. Root must be told to read that of a repository which another user owns.
export HOME=/tmp
if command -v git >/dev/null; then
  git config --global safe.directory '*'
  [ -z "${GIT_AUTHOR_NAME:-}" ] || git config --global user.name "$GIT_AUTHOR_NAME"
  [ -z "${GIT_AUTHOR_EMAIL:-}" ] || git config --global user.email "$GIT_AUTHOR_EMAIL"
fi

# As in `docker compose run --rm watcher diff`.
case ${1:-} in diff | apply | undo | log) cd "$POSTERN_WORKSPACE" && exec postern "$@" ;; esac

# An application may run as any user. Only a container that mounts the volume can reach it.
[ -z "${STACK_OPEN_MAILBOX:-}" ] || chmod 777 "$POSTERN_MAILBOX"
exec postern watch "$@"
