# @package _global_
env:
  max_year: 1910
algo:
  learning_rate: 2e-3
  final_learning_rate: 0.05
  minibatch: 8
warm_start:
  turns: 4000
population:
  size: 1
league:
  eval_every: 0 # the run's agent is its last weights, and not those that play best
