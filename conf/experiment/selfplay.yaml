# @package _global_
# Pick it for the strongest single net, given half an hour or more. Resumed for longer, it made `pretrained`.
env:
  max_year: 1916
reward:
  game: 0.1 # the last year's outcome is mostly noise to a policy that does not see the year
rollout:
  erratic: 0
population:
  size: 1
  alpha: 0
league:
  anchors: []
  eval_every: 1500
  eval_games: 140
  gate_games: 200
  min_rating_gain: 0
run:
  max_updates: 4500
  checkpoint_every: 250
