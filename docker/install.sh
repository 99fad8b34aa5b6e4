#!/usr/bin/env bash
# Installs Détente from the current folder, for the `cpu` or the `gpu` image.
#
# TORCH_INDEX, if set, is the package index to take PyTorch from.
set -euo pipefail

# Ray's cluster launcher needs SSH and rsync, and on a GPU Triton compiles with gcc.
case ${1:-} in
cpu) extras=wandb packages=(openssh-client rsync) ;;
gpu) extras=gpu,wandb packages=(openssh-client rsync gcc g++) ;;
*) echo "Usage: install.sh cpu|gpu" >&2 && exit 2 ;;
esac
apt-get update -qq
apt-get install -qq --yes --no-install-recommends "${packages[@]}"

install() { python -m pip install --quiet --no-cache-dir --constraint constraints.txt "$@"; }
if [[ -n ${TORCH_INDEX:-} ]]; then
    install --no-deps --index-url "$TORCH_INDEX" torch==2.13.0
fi
install torch==2.13.0 ".[$extras]"

# This compiles the kernels, which a new node would otherwise wait for.
cd /
detente eval pretrained --vs dumbbot greedy random --games 1 --max-year 1902
run=$(mktemp -d)
detente train cluster=none run.max_updates=1 run.final_games=0 run.dir="$run"
rm -r "$run"
