# @package _global_
# The recipe of `pretrained_v1`: one net, mostly against the DumbBots, within an hour on two cores.
run:
  max_updates: 1800
  max_minutes: 55
  checkpoint_every: 200
  final_games: 210
env:
  max_year: 1925
algo:
  final_learning_rate: 0.03
rollout:
  games: 252
population:
  size: 1
  alpha: 0
league:
  opponents:
    current: 0.005
    population: 0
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
