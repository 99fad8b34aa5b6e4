#!/usr/bin/env bash
# Installs what `make test-cluster` needs into .venv-servers: SeaweedFS, an S3-compatible server, and two checkers.
set -euo pipefail
cd "$(dirname "$0")/.."

prefix=$PWD/.venv-servers
packages=(seaweedfs=4.18 actionlint docker-compose)

if [[ -f $prefix/built && $(<"$prefix/built") == "${packages[*]}" ]]; then
    exit 0
fi
if ! command -v micromamba >/dev/null; then
    echo "micromamba is missing. Install it and run this again: it fetches ${packages[*]} from conda-forge." >&2
    exit 2
fi

rm -rf "$prefix"
micromamba create --yes --quiet --prefix "$prefix" --override-channels --channel conda-forge "${packages[@]}"
echo "${packages[*]}" >"$prefix/built"
