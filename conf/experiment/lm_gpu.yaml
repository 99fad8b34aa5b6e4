# @package _global_
# Pick it for the recipe of `lm_games` with a 1.5B model, on one GPU of 24 GB (g5.2xlarge, g6.2xlarge).
defaults:
  - lm_games
  - override /serving: vllm
cluster:
  gpus: true
policy:
  model: Qwen/Qwen2.5-1.5B-Instruct
  lora_rank: 16
  lora_alpha: 32
  pack_tokens: 2048
distil:
  updates: 1000
  own_games: 0.5
  learning_rate: 1e-3
  minibatch: 14
algo:
  learning_rate: 1e-4
  group_size: 8
  minibatch: 64
league:
  eval_every: 100
  eval_games: 140
run:
  max_updates: 2000
  max_minutes: 240
  max_staleness: 1
  probe_turns: 8
  final_games: 70
