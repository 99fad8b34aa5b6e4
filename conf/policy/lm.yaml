# @package _global_
policy:
  name: lm
algo:
  learning_rate: 2e-4
  minibatch: 16
  micro_batch: 8
rollout:
  games: 2
