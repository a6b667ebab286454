#!/usr/bin/env bash
# Runs a command with a Docker engine and the default image at hand: the engine that answers, or else a private one
# that is stopped and deleted afterwards.
set -euo pipefail
here=$(cd "$(dirname "$0")" && pwd)

answers() { docker version >/dev/null 2>&1; }

stop_engine() {
  echo "postern: stopping the private engine" >&2
  kill "$engine" 2>/dev/null || true
  wait "$engine" || true
  rm -rf "$dir"
}

start_engine() {
  if [ "$(id -u)" != 0 ] || [ ! -f /etc/debian_version ]; then
    echo "postern: no Docker engine answers. Install Docker (or Podman, and set DOCKER_HOST) and start it." >&2
    echo "postern: to try Postern with no engine and no isolation: postern watch --runner local" >&2
    exit 1
  fi
  echo "postern: no Docker engine answers, so a private one is started; its containers have no internet" >&2
  "$here/install.sh" dockerd:docker.io iptables:iptables ip:iproute2 busybox:busybox-static
  dir=$(mktemp -d /var/tmp/postern-engine.XXXXXX)
  # Members of the socket's group must be able to reach it.
  chmod 711 "$dir"
  # In a session of its own, so that Ctrl-C lets the command clean up before the engine goes.
  setsid "$here/private-engine.sh" docker "$dir" >"$dir/log" 2>&1 </dev/null &
  engine=$!
  trap stop_engine EXIT
  export DOCKER_HOST=unix://$dir/engine.sock
  unset DOCKER_CONTEXT DOCKER_TLS_VERIFY
  for _ in $(seq 300); do
    if answers; then return; fi
    kill -0 "$engine" 2>/dev/null || break
    sleep 0.2
  done
  tail -n 20 "$dir/log" >&2
  echo "postern: the private engine did not start" >&2
  exit 1
}

if answers; then
  node "$here/../dist/cli.js" image >/dev/null
else
  start_engine
  node "$here/../dist/cli.js" image --offline >/dev/null
fi
"$@"
