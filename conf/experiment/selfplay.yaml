# @package _global_
# One net plays every power. It meets no bot, and no bot chooses its champion. `pretrained` is this run, resumed with
# run.max_updates=12000 rollout.erratic=0.6 rollout.scatter=0.7.
policy:
  architecture: shared
  width: 48
  board_layers: 3
  seat_layers: 1
  order_width: 24
env:
  max_year: 1916
reward:
  game: 0.1 # the last year's outcome is mostly noise to a policy that does not see the year
algo:
  optimiser: muon
  learning_rate: 5e-3
  final_learning_rate: 0.02
  entropy: 0.04 # with less at the start, the net settles on its first ideas
  final_entropy: 0.3
  gamma: 0.98
  gae_lambda: 0.6
  value_weight: 30
  minibatch: 384
  micro_batch: 192
rollout:
  games: 42
  years: 2
  scatter: 0.4
population:
  size: 1
  alpha: 0
league:
  opponents: { current: 1, population: 0, snapshots: 0, random: 0, greedy: 0, dumbbot: 0 }
  anchors: []
  eval_every: 1500
  eval_games: 140
  gate_games: 200
  min_rating_gain: 0
run:
  max_updates: 4500
  checkpoint_every: 250
  probe_turns: 16
