#!/usr/bin/env bash
# Measures the figures in docs/performance.md on a cluster of its own. Usage, as root after `make build`: bench.sh [ROUNDS]
set -euo pipefail
cd "$(dirname "$0")"
exec ./with-cluster.sh node bench.js "$@"
