# @package _global_
# A 1.5B model, with vLLM and the learner on one GPU of 24 GB (g5.2xlarge, g6.2xlarge).
defaults:
  - override /policy: lm
  - override /algo: grpo
  - override /serving: vllm
policy:
  model: Qwen/Qwen2.5-1.5B-Instruct
env:
  max_year: 1905
algo:
  learning_rate: 5e-5
  horizon: 2
  minibatch: 64
rollout:
  games: 28
league:
  anchors: [random, greedy, dumbbot]
  eval_every: 25
  eval_games: 70
  gate_games: 100
  opponents: { random: 1, greedy: 1, dumbbot: 1 }
run:
  max_minutes: 240
  final_games: 70
