# @package _global_
policy:
  coherent: false # people give pointless orders too, and a likelihood must allow for them
env:
  max_year: 1925
algo:
  learning_rate: 8e-3
  minibatch: 256
  micro_batch: 256
rollout:
  stagger: false
warm_start:
  turns: 1000000
  epochs: 6
population:
  size: 1
league:
  eval_every: 0 # the run's agent is its last weights, and not those that play best
