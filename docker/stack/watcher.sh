#!/bin/sh
# The entry point of compose.yaml's watcher service. An agent brings its own image, unless one is named.
set -eu
export POSTERN_IMAGE="${POSTERN_IMAGE:-${POSTERN_AGENT:+postern-agent-$POSTERN_AGENT}}"
exec postern watch "$@"
