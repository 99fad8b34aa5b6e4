# @package _global_
# Pick it to teach the board net to talk, against three negotiating bots and itself. It made `pretrained_press`.
policy:
  talks: true
env:
  max_year: 1905
  press_rounds: 3
reward:
  diplomacy: 0.1
algo:
  learning_rate: 3e-3
  final_learning_rate: 0.05
  entropy: 0.01
  final_entropy: 1
  gae_lambda: 0.7
  minibatch: 128
rollout:
  games: 35
  scatter: 0
  erratic: 0
population:
  size: 1
  alpha: 0
league:
  opponents: { current: 0.15, negotiator: 0.45, liar: 0.2, forgiver: 0.2 }
  anchors: [negotiator]
  eval_every: 0
run:
  init_from: pretrained
  max_updates: 150
  probe_turns: 8
  final_games: 70
