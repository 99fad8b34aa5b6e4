# @package _global_
# Pick it to teach the board net to talk. It imitates the diplomat, and then plays those that remember a betrayal.
policy:
  talks: true
env:
  max_year: 1905
  press_rounds: 3
reward:
  diplomacy: 1
  favours: 0.35 # a support seldom wins a centre, so without this the net learns to refuse them all
warm_start:
  agent: diplomat:pretrained?goodwill=0.4 # `reward.favours` was tuned with this teacher
  turns: 1024
  epochs: 6
  minibatch: 64
algo:
  learning_rate: 3e-3
  final_learning_rate: 0.05
  entropy: 0.01
  kl: 0.07
  final_entropy: 1
  gae_lambda: 0.7
  minibatch: 128
rollout:
  games: 35
  scatter: 0
  erratic: 0
population:
  size: 1
  alpha: 0
league:
  opponents: { current: 0.15, negotiator: 0.65, liar: 0.2 }
  anchors: [negotiator]
  eval_every: 0
run:
  init_from: pretrained
  max_updates: 200
  probe_turns: 8
  final_games: 70
