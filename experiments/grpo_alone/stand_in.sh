#!/usr/bin/env bash
# The stand-in on which the recipe is tuned: a tiny board net takes 6,000 samples of GRPO on each of three seeds.
# stand_in.sh FOLDER [OVERRIDE...], such as algo.credit=turn,order. It never plays `dumbbot`.
set -euo pipefail
folder=${1:?Give a folder for the sweep}
shift

detente train --multirun algo=grpo cluster=none run.seed=0,1,2 "run.dir=$folder" run.max_updates=53 run.final_games=280 \
  policy.width=16 policy.board_layers=1 policy.order_width=16 population.size=1 population.alpha=0 \
  algo.group_size=16 algo.minibatch=56 algo.horizon=0 algo.value=pretrained_v2 algo.credit=order algo.draws=4 \
  algo.learning_rate=6e-3 algo.final_learning_rate=0.2 algo.entropy=0.05 algo.final_entropy=1 \
  rollout.games=7 rollout.opener=pretrained_v2 league.eval_every=0 league.anchors=[dumbbot_dipnet] \
  league.opponents.current=0 league.opponents.dumbbot_dipnet=1 "$@"
