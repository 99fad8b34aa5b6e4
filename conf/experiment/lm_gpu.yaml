# @package _global_
# Pick it for the recipe of `lm_cpu` with a 1.5B model, on one GPU of 24 GB (g5.2xlarge, g6.2xlarge).
defaults:
  - lm_cpu
  - override /serving: vllm
cluster:
  gpus: true
policy:
  model: Qwen/Qwen2.5-1.5B-Instruct
  lora_rank: 16
  lora_alpha: 32
  lora_layers: null
  pack_tokens: 2048
algo:
  learning_rate: 3e-4
  minibatch: 64
rollout:
  games: 28
league:
  eval_every: 100
  eval_games: 140
run:
  max_updates: 2000
  max_minutes: 240
  probe_turns: 8
  final_games: 70
  threads: null
