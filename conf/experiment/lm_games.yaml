# @package _global_
# SmolLM2-135M learns whole games: first by distillation from `pretrained`, and then by GRPO. `pretrained_lm` is this run.
defaults:
  - override /policy: lm
  - override /algo: grpo
policy:
  prompt: units
  lora_rank: 8
  lora_alpha: 16
  pack_tokens: 4096
env:
  max_year: 1910
distil:
  updates: 150
  minibatch: 4
rollout:
  games: 28
  opener: pretrained
population:
  size: 1
  alpha: 0
league:
  opponents: { random: 0, dumbbot_dipnet: 0.7, pretrained_v1: 0.3 }
  eval_every: 0
run:
  max_updates: 150
  max_staleness: 0
  probe_turns: 1
  final_games: 0
