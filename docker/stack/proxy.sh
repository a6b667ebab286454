#!/bin/sh
# The entry point of a long-running stack's egress service: the proxy alone.
set -eu
. /opt/postern/stack/config.sh
# Sandboxes run as the work tree's owner, whoever that is. Only a container that mounts the volume can reach it.
[ ! -O /run/egress ] || chmod 777 /run/egress
exec postern egress --socket /run/egress/egress.sock --log-format "${POSTERN_LOG_FORMAT:-text}" \
  ${POSTERN_AGENT:+--agent "$POSTERN_AGENT"}
