# @package _global_
# Pick it to train a language model. Its sizes suit a CPU, where one turn costs the model about a second.
policy:
  name: lm
  reasoning_tokens: 0
env:
  max_year: 1902
algo:
  optimiser: adam
  learning_rate: 2e-4
  final_learning_rate: 1
  entropy: 0
  final_entropy: 1
  minibatch: 16
rollout:
  games: 2
  scatter: 0
league:
  anchors: [random]
  eval_games: 14
  gate_games: 20
  min_games: 20
  min_rating_gain: 25
  opponents: { random: 1, current: 0 }
run:
  checkpoint_every: 10
  probe_turns: 8
  save_games: 0.1
  final_games: 7
