# @package _global_
# Pick it for `selfplay` with a larger net and batch, on one GPU and 16 cores.
defaults:
  - selfplay
  - _self_
cluster:
  gpus: true
policy:
  width: 128
  board_layers: 6
  order_width: 48
algo:
  learning_rate: 3e-3
  minibatch: 2048
  micro_batch: 2048
rollout:
  actors: 13
league:
  eval_every: 1000
run:
  max_updates: 10000
