# @package _global_
# Pick it to see GRPO alone teach SmolLM2-135M the first two years, within an hour on two cores.
defaults:
  - override /policy: lm
  - override /algo: grpo
policy:
  prompt: own
  temperature: 1.3
  pack_tokens: 4096
reward:
  game: 1
algo:
  learning_rate: 4e-4
  final_learning_rate: 0.05
  entropy: 0.1 # without it the entropy collapses, and play stops improving
  credit: order
  group_size: 12
  minibatch: 28
rollout:
  games: 7
population:
  size: 1
  alpha: 0
league:
  eval_every: 0
run:
  max_updates: 48
  max_minutes: 50
  checkpoint_every: 16
  probe_turns: 4
  final_games: 70
  threads: 1
