# @package _global_
# Learn to turn "three one four" into "4 1 3".
defaults:
  - override /model: lstm
  - override /data: toy_digits
  - override /tokenizer: word

tags: [toy, lstm]
monitor: val/exact_match

model:
  width: 64
  num_layers: 1
  bidirectional: true
  tie_embeddings: true
task:
  metrics: [exact_match]
optimizer:
  lr: 0.01
search:
  num_beams: 4
  max_length: 16
trainer:
  max_epochs: 5
  gradient_clip_val: 1.0
