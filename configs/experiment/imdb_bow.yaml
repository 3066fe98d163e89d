# @package _global_
defaults:
  - override /model: bow
  - override /data: imdb

tags: [imdb, bow]

data:
  batch_size: 64
  by_length: false
optimizer:
  lr: 0.001
trainer:
  max_epochs: 1
