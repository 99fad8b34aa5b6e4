# @package _global_
# Pick it to try a language model with press from scratch: it plays all seven powers by PPO, for four updates.
defaults:
  - override /policy: lm
  - override /reward: press
env:
  press_rounds: 3
algo:
  minibatch: 35
rollout:
  games: 5
population:
  size: 1
  alpha: 0
league:
  anchors: [negotiator]
  eval_every: 0
  opponents: { current: 1, random: 0 }
run:
  max_updates: 4
  max_staleness: 0
  checkpoint_every: 1
  probe_turns: 4
  save_games: 1
