# @package _global_
# `pretrained` learns to talk, against three negotiating bots and itself. `pretrained_press` is this run.
policy:
  architecture: shared
  talks: true
env:
  max_year: 1905
  press_rounds: 3
reward:
  game: 0.1
  diplomacy: 0.1
algo:
  optimiser: muon
  learning_rate: 3e-3
  final_learning_rate: 0.05
  entropy: 0.01
  gamma: 0.98
  gae_lambda: 0.7
  value_weight: 30
  minibatch: 128
rollout:
  games: 35
  years: 2
population:
  size: 1
  alpha: 0
league:
  opponents: { current: 0.15, negotiator: 0.45, liar: 0.2, forgiver: 0.2, population: 0, snapshots: 0, random: 0, greedy: 0, dumbbot: 0 }
  anchors: [negotiator]
  eval_every: 0
run:
  init_from: pretrained
  max_updates: 150
  probe_turns: 8
  final_games: 70
