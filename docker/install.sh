#!/usr/bin/env bash
# Installs the Debian packages for the programs that are missing. Usage: install.sh PROGRAM:PACKAGE...
# Fails, naming the packages, when it is not root on Debian.
set -euo pipefail
PATH=$PATH:/usr/sbin:/sbin
missing=()
for pair in "$@"; do
  command -v "${pair%%:*}" >/dev/null || missing+=("${pair#*:}")
done
[ ${#missing[@]} -gt 0 ] || exit 0

if [ "$(id -u)" != 0 ] || [ ! -f /etc/debian_version ]; then
  echo "postern: not installed: ${missing[*]}" >&2
  exit 1
fi
echo "postern: installing ${missing[*]} with apt-get" >&2
export DEBIAN_FRONTEND=noninteractive
# Installing an engine would also start it as a system service, unless a policy says no.
policy=/usr/sbin/policy-rc.d
log=$(mktemp)
trap 'rm -f "$log"' EXIT
if [ ! -e $policy ]; then
  trap 'rm -f "$log" $policy' EXIT
  printf '#!/bin/sh\nexit 101\n' >$policy
  chmod +x $policy
fi
if ! { apt-get update && apt-get install -y --no-install-recommends "${missing[@]}"; } >"$log" 2>&1; then
  cat "$log" >&2
  exit 1
fi
