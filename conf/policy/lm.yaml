# @package _global_
# Sized for a CPU, where one turn costs the model about a second.
policy:
  name: lm
  reasoning_tokens: 0
env:
  max_year: 1902
algo:
  learning_rate: 2e-4
  entropy: 0
  minibatch: 16
rollout:
  games: 2
  years: 2
league:
  anchors: [random]
  eval_games: 14
  gate_games: 20
  min_games: 20
  opponents: { random: 1, greedy: 0, dumbbot: 0, current: 0, population: 0, snapshots: 0 }
run:
  checkpoint_every: 10
  probe_turns: 8
  save_games: 0.1
  final_games: 7
