# @package _global_
# Learn an animal's number of legs from rewards alone, starting from random weights.
defaults:
  - override /model: gpt
  - override /task: reward
  - override /tokenizer: word

tags: [toy, reward]
monitor: val/reward

model:
  width: 64
  feed_forward_size: 128
  max_positions: 64
task:
  template: "{text}"
  samples: 16
search:
  max_new_tokens: 2
optimizer:
  lr: 0.001
trainer:
  max_epochs: 3
  gradient_clip_val: 1.0
