# @package _global_
# Pick it to teach `pretrained_lm` to talk: it imitates the diplomat, and then plays all seven powers by GRPO.
defaults:
  - override /policy: lm
  - override /algo: grpo
  - override /reward: press
policy:
  messages: 2
  diary_tokens: 24
  press_tokens: 128
  pack_tokens: 4096
env:
  max_year: 1902
  press_rounds: 3
warm_start:
  agent: diplomat:pretrained
  turns: 160
  learning_rate: 6e-4
  minibatch: 4
algo:
  learning_rate: 1e-4
  groups: games
  baseline: power
  minibatch: 35
rollout:
  games: 5
  years: 2
population:
  size: 1
  alpha: 0
league:
  anchors: [negotiator]
  eval_every: 0
  opponents: { current: 1, random: 0 }
run:
  init_from: pretrained_lm
  max_updates: 12
  max_staleness: 0
  checkpoint_every: 1
  probe_turns: 2
  save_games: 1
