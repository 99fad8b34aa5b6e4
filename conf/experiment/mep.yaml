# @package _global_
# Both stages of MEP: a population in self-play with the bonus, then a best response to its snapshots.
# The two weights are those that were tuned for experiment=teams.
run:
  max_updates: 600
population:
  size: 4
  alpha: 0.0003
  disagreement: 0.2
  scored: 0.05
  warm_response: true
  held_out: 1
  response_after: 200
league:
  opponents: { current: 1, population: 0, snapshots: 0, random: 0, greedy: 0, dumbbot: 0 }
  eval_every: 25
rollout:
  games: 28
