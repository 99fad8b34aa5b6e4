# @package _global_
# Pick it for the recipe of `lm_cpu` with a 7B model, on one GPU of 48 GB (g6e.2xlarge).
defaults:
  - lm_gpu
policy:
  model: Qwen/Qwen2.5-7B-Instruct
  gradient_checkpointing: true
serving:
  gpu_memory: 0.5
algo:
  learning_rate: 2e-4
