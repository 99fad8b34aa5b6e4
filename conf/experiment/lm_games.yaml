# @package _global_
# Pick it to teach SmolLM2-135M whole games, by distillation and then GRPO. It made `pretrained_lm`.
defaults:
  - override /policy: lm
  - override /algo: grpo
policy:
  lora_rank: 8
  lora_alpha: 16
  pack_tokens: 4096
env:
  max_year: 1910
distil:
  updates: 170
  own_games: 0.2
  learning_rate: 3e-3
  minibatch: 4
algo:
  optimiser: muon
  learning_rate: 1e-3
  entropy: 0.02
  group_size: 4
  minibatch: 16
  horizon: 0
  value: pretrained
  credit: order
  draws: 8
rollout:
  games: 28
  opener: pretrained
population:
  size: 1
  alpha: 0
league:
  opponents: { random: 0, dumbbot_dipnet: 0.7, pretrained_v1: 0.3 }
  anchors: [dumbbot_dipnet]
  eval_every: 170
  eval_games: 21
  gate_games: 0
run:
  max_updates: 178
  max_staleness: 0
  probe_turns: 1
  final_games: 0
