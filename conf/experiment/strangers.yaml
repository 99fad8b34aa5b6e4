# @package _global_
# Pick it for the net that does best against strangers, given an hour. It starts from people's play, and stays near it.
env:
  max_year: 1914
algo:
  learning_rate: 8e-4 # larger steps lose what the imitator knew
  entropy: 0.005
  reference: pretrained_human
  kl: 0.02
rollout:
  games: 56
  scatter: 0.3
population:
  size: 1
  alpha: 0
league:
  opponents: { current: 0.1, pretrained_human: 0.42, pretrained_v2: 0.3, greedy: 0.18 }
  mixed: 0.2 # with more of the seats it meets mostly itself, and learns conventions
  eval_every: 0 # a gate against its own last champion would reward those too
run:
  init_from: pretrained_human
  max_updates: 1600
  checkpoint_every: 250
