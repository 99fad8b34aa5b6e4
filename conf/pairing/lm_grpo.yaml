# @package _global_
algo:
  horizon: 1
