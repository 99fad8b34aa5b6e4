# @package _global_
# Pick it to teach `pretrained` to play beside an ally by MEP, in a team of two against five of itself.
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
  disagreement: 0.2 # its members start as copies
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
