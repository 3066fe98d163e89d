# @package _global_
# A tiny T5 learns, from scratch, to turn "three one four" into "4 1 3".
defaults:
  - override /model: t5
  - override /data: toy_digits
  - override /tokenizer: word

tags: [toy, t5]
monitor: val/exact_match

data:
  min_digits: 3
  max_digits: 5
  eval_size: 200
model:
  width: 64
  head_size: 16
  feed_forward_size: 128
  encoder_layers: 2
  decoder_layers: 1
  dropout: 0.0
task:
  metrics: [exact_match]
optimizer:
  lr: 0.002
schedule:
  warmup_steps: 30
search:
  max_length: 16
trainer:
  max_epochs: 6
  gradient_clip_val: 1.0
