#!/usr/bin/env bash
# Installs from conda-forge, beside the machine's own programs, the versions that some tests need.
set -euo pipefail
cache=$(cd "$(dirname "$0")/../.." && pwd)/node_modules/.cache

# Takes a folder's name, a program that shows it is filled, and the packages.
provide() {
  [ ! -x "$cache/$1/bin/$2" ] || return 0
  command -v micromamba >/dev/null || { echo "postern: not installed: ${*:3}, for want of micromamba" >&2; return 1; }
  echo "postern: installing ${*:3} with micromamba" >&2
  micromamba create --yes --quiet --prefix "$cache/$1" --override-channels --channel conda-forge "${@:3}"
}

provide current-git git-lfs 'git>=2.48' git-lfs
provide node-22 node 'nodejs=22'
