# @package _global_
# Pick it for both stages of MEP: four members that start apart and share tables, and then a best response to them.
run:
  max_updates: 600
population:
  size: 4
  warm_response: true
  held_out: 1
  response_after: 200
league:
  opponents: { current: 1, population: 1, random: 0 }
  mixed: 0.3
  eval_every: 25
rollout:
  games: 28
