# @package _global_
# Both stages of MEP: a population in self-play with the entropy bonus, then a best response to its snapshots.
run:
  max_updates: 600
population:
  size: 4
  alpha: 0.01
  held_out: 1
  response_after: 200
league:
  opponents: { current: 1, population: 0, snapshots: 0, random: 0, greedy: 0, dumbbot: 0 }
  eval_every: 25
rollout:
  games: 28
