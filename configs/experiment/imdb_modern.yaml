# @package _global_
# The modern encoder from scratch or, with init_from=, from a checkpoint of modern_pretrain.
defaults:
  - override /model: modern_classifier
  - override /data: imdb
  - override /optimizer: muon
  - override /schedule: wsd

tags: [imdb, modern]
monitor: val/acc

data:
  validation_fraction: 0.05
  stratify: false # so that the held-out reviews are those that pretraining has not seen
  batch_size: 32
tokenizer:
  vocab_size: 8192
model:
  max_positions: 1024
  dropout: 0.1
optimizer:
  lr: 0.003
  groups:
    head: { match: [classifier], lr: 0.01 }
schedule:
  warmup_steps: 20
  decay_fraction: 0.9
trainer:
  max_epochs: 1
  gradient_clip_val: 1.0
