# @package _global_
# Learn to choose an animal's food.
defaults:
  - override /model: gpt
  - override /task: multiple_choice

tags: [toy, multiple_choice]
monitor: val/acc

model:
  width: 64
  feed_forward_size: 128
  max_positions: 128
trainer:
  max_epochs: 3
  gradient_clip_val: 1.0
