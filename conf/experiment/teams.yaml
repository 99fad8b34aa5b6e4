# @package _global_
# `pretrained` learns to play in a team of two by MEP: four members that each play both powers, and then a best response
# that plays beside their snapshots. `pretrained` itself plays the five rivals.
defaults:
  - selfplay
policy:
  sees_ally: true
env:
  max_year: 1907
  teams: [[ENGLAND, FRANCE], [AUSTRIA, ITALY]]
algo:
  learning_rate: 1e-3
  final_learning_rate: 0.2
  entropy: 0.006
  final_entropy: 1
rollout:
  scatter: 0
population:
  size: 4
  alpha: 0.0003
  disagreement: 0.2
  scored: 0.01
  response_after: 60
  warm_response: true
league:
  rivals: pretrained
  anchors: [dumbbot_dipnet]
  eval_every: 20
  eval_games: 14
  gate_games: 0
run:
  init_from: pretrained
  max_updates: 220
  probe_turns: 4
