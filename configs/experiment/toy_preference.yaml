# @package _global_
# Learn to prefer the reply that names an animal's own food.
defaults:
  - override /model: gpt
  - override /task: preference

tags: [toy, preference]
monitor: val/reward_acc

model:
  width: 64
  feed_forward_size: 128
  max_positions: 64
search:
  max_new_tokens: 4
trainer:
  max_epochs: 2
  gradient_clip_val: 1.0
