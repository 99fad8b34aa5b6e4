# @package _global_
policy:
  architecture: shared
algo:
  name: search
  optimiser: muon
  learning_rate: 6e-3
  final_learning_rate: 0.05
  entropy: 0.02
  micro_batch: 256
