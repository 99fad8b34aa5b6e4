# @package _global_
# Pick it to train the `seat` net against bots, as `pretrained_v1` was, and as the speed benchmarks do.
policy:
  architecture: seat
  width: 40
  board_layers: 1
  seat_layers: 2
run:
  max_updates: 1800
  max_minutes: 55
  checkpoint_every: 200
  final_games: 210
  probe_turns: 64
reward:
  game: 1
env:
  max_year: 1925
algo:
  optimiser: adam
  learning_rate: 3e-3
  final_learning_rate: 0.03
  entropy: 0.015
  final_entropy: 1
  gamma: 0.97
  gae_lambda: 0.7
  value_weight: 10
  minibatch: 256
  micro_batch: 144
rollout:
  games: 252
  years: 3
  scatter: 0
  erratic: 0
population:
  size: 1
  alpha: 0
league:
  opponents:
    current: 0.005
    snapshots: 0.02
    random: 0.015
    greedy: 0.06
    dumbbot: 0.4
    dumbbot_dipnet: 0.3
    dumbbot_plus: 0.2
  pool_size: 2
  anchors: [dumbbot, dumbbot_dipnet, dumbbot_plus]
  eval_every: 600
  eval_games: 105
  gate_games: 140
  min_rating_gain: 25
