# @package _global_
# Pick it for the strongest adapter of SmolLM2-135M: one member distils `pretrained`. A higher `run.max_updates` adds GRPO.
defaults:
  - lm_cpu
policy:
  lora_layers: null # distillation learns more from each turn with all blocks
distil:
  updates: 600
  own_games: 0.2
  learning_rate: 3e-3
  minibatch: 4
algo:
  learning_rate: 4e-4
  kl: 0.02 # without it the entropy collapses, and half the groups teach nothing
  entropy: 0.002
  final_entropy: 1
population:
  size: 1
  alpha: 0
league:
  eval_every: 200
  eval_games: 35
run:
  max_updates: 600 # GRPO has not improved on the distilled model
  max_minutes: null
  max_staleness: 0
  final_games: 0
