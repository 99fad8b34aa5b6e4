#!/usr/bin/env bash
# The stand-in on which the recipe of `lm_cpu` is tuned: a tiny board net takes 12,800 samples of GRPO on each of three
# seeds. stand_in.sh FOLDER [OVERRIDE...], such as algo.credit=turn,order. It never plays `dumbbot`.
set -euo pipefail
folder=${1:?Give a folder for the sweep}
shift

detente train --multirun algo=grpo cluster=none run.seed=0,1,2 "run.dir=$folder" run.max_updates=100 run.final_games=280 \
  policy.width=16 policy.board_layers=1 policy.order_width=16 population.size=1 population.alpha=0 \
  algo.variant=dr_grpo algo.group_size=16 algo.minibatch=32 algo.horizon=0 algo.value=pretrained algo.credit=order \
  algo.draws=32 algo.learning_rate=6e-3 algo.final_learning_rate=0.1 algo.entropy=0.035 algo.final_entropy=0.1 \
  rollout.games=8 rollout.opener=pretrained_v2 rollout.scatter=0.75 league.eval_every=0 league.anchors=[dumbbot_dipnet] \
  league.opponents.current=0 league.opponents.dumbbot_dipnet=1 "$@"
