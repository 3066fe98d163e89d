# @package _global_
defaults:
  - override /model: bow
  - override /data: files

task:
  _target_: weighted.Weighted
data:
  weight_column: confidence
trainer:
  max_epochs: 20
