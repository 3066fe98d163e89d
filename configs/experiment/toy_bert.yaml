# @package _global_
# Learn to fill the gaps in little stories, each about one animal in one place.
defaults:
  - override /model: bert
  - override /data: toy_stories
  - override /schedule: polynomial

tags: [toy, bert]
test_before: true
max_source_length: 32

task:
  frequency_bias: true
model:
  local_init: true
  width: 32
  num_heads: 4
  feed_forward_size: 64
optimizer:
  lr: 0.01
schedule:
  warmup_steps: 20
trainer:
  max_epochs: 2
  gradient_clip_val: 1.0
