# @package _global_
# Pick it for the net that does best against strangers, given an hour. It starts from people's play, and made `pretrained`.
env:
  max_year: 1914
algo:
  learning_rate: 4e-3
  entropy: 0.012
  reference: pretrained_human
  kl: 0.02
rollout:
  games: 42
  scatter: 0.6
  erratic: 0.5
population:
  size: 1
  alpha: 0
league:
  opponents: { current: 0.35, pretrained_human: 0.25, pretrained_v2: 0.28, greedy: 0.12 }
  mixed: 1
  eval_every: 0 # a gate against its own last champion would reward conventions
run:
  init_from: pretrained_human
  max_updates: 3500
  checkpoint_every: 250
