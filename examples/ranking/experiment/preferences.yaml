# @package _global_
defaults:
  - override /model: bow
  - override /task: ranking

monitor: val/acc
data:
  better_column: chosen
  worse_column: rejected
  validation_fraction: 0.25
  batch_size: 8
