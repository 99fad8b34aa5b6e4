# @package _global_
rollout:
  games: 1
