#!/bin/sh
# The entry point of compose.yaml's watcher service.
set -eu
# Every work tree is /work in here, and each is to have homes of its own.
POSTERN_ROOT=/var/lib/postern/root-$(printf %s "$WORK_TREE_SOURCE" | sha256sum | cut -c 1-12)
export POSTERN_ROOT
# An agent brings its own image, unless one is named.
export POSTERN_IMAGE="${POSTERN_IMAGE:-${POSTERN_AGENT:+postern-agent-$POSTERN_AGENT}}"
exec postern watch "$@"
