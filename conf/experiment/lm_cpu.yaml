# @package _global_
# Pick it to see GRPO and MEP teach two adapters of SmolLM2-135M whole games, in an hour of training on two cores.
defaults:
  - override /policy: lm
  - override /algo: grpo
policy:
  prompt: local
  lora_rank: 8
  lora_alpha: 16
  lora_layers: 20
  pack_tokens: 4096
env:
  max_year: 1910
algo:
  variant: dr_grpo # dividing by the deviation would give a trifle the weight of a centre
  optimiser: muon
  learning_rate: 1e-3
  final_learning_rate: 0.1
  warmup: 5
  entropy: 0.035
  final_entropy: 0.1
  group_size: 16 # the `local` prompt computes most of a group's tokens once
  minibatch: 32
  horizon: 0
  value: pretrained
  credit: order
  draws: 32
rollout:
  games: 8
  opener: pretrained_v2
  scatter: 0.75
population:
  size: 2
  scored: 0.1
league:
  opponents: { random: 0, dumbbot_dipnet: 1 }
  anchors: [dumbbot_dipnet]
  eval_every: 40
  eval_games: 14
  gate_games: 0
run:
  max_minutes: 60
  probe_turns: 1
  final_games: 28
  threads: 1
