# @package _global_
defaults:
  - override /model: bow
  - override /task: windows

monitor: val/acc
max_source_length: 8
trainer:
  max_epochs: 3
