# @package _global_
# Learn who went where, from names that can be a person's or a place's.
defaults:
  - override /model: lstm_tagger
  - override /data: toy_tagging

tags: [toy, tagging]

model:
  spelling_size: 16
  width: 32
  num_layers: 1
optimizer:
  lr: 0.01
trainer:
  max_epochs: 2
