# @package _global_
# Pick it for the strongest single net, given half an hour or more. Resumed for longer, it made `pretrained`.
env:
  max_year: 1916
rollout:
  games: 42
  scatter: 0.4
  erratic: 0
  erratic_temperature: 3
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
