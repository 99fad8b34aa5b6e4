#!/usr/bin/env bash
# GRPO alone teaches one adapter of SmolLM2-135M on one core: run.sh RUN [OVERRIDE...], such as run.seed=1.
#
# It trains in stages of STAGE (30m), and after each plays six `dumbbot`, which training never meets. The curve is
# RUN/evals/dumbbot-UPDATE.json. The same command goes on after a stop. For a population, add population.size=2
# population.alpha=0.0003, and for equal samples halve run.max_updates.
set -euo pipefail
run=${1:?Give the folder of the run}
shift

while true; do
  timeout --foreground -s INT "${STAGE:-30m}" detente train experiment=lm_cpu cluster=none population.size=1 \
    population.alpha=0 league.eval_every=0 run.final_games=0 run.max_minutes=null run.max_updates=330 \
    "run.dir=$run" "$@" || [ $? = 124 ]
  update=$(ls "$run/checkpoints" | tail -1)
  result=$(detente eval "$run" --vs dumbbot --games "${GAMES:-70}" --max-year 1910 --json)
  echo "$result" >"$run/evals/dumbbot-$update.json"
  if grep -q '"state": "finished"' "$run/status.json"; then break; fi
done
