#!/bin/sh
# The entry point of a stack's watcher service.
set -eu
. /opt/postern/stack/config.sh
# Different work trees may have the same path in here, and each is to have homes of its own.
POSTERN_ROOT=/var/lib/postern/root-$(printf %s "${WORK_TREE_SOURCE:-$POSTERN_WORKSPACE}" | sha256sum | cut -c 1-12)
export POSTERN_ROOT
# An agent brings its own image, unless one is named.
export POSTERN_IMAGE="${POSTERN_IMAGE:-${POSTERN_AGENT:+postern-agent-$POSTERN_AGENT}}"

# This takes the place of the user's own git config. Root must be told to read that of a repository which another user owns.
export HOME=/tmp
if command -v git >/dev/null; then
  git config --global safe.directory '*'
  [ -z "${GIT_AUTHOR_NAME:-}" ] || git config --global user.name "$GIT_AUTHOR_NAME"
  [ -z "${GIT_AUTHOR_EMAIL:-}" ] || git config --global user.email "$GIT_AUTHOR_EMAIL"
fi

# An application may run as any user. Only a container that mounts the volume can reach it.
[ -z "${STACK_OPEN_MAILBOX:-}" ] || chmod 777 "$POSTERN_MAILBOX"
exec postern watch "$@"
