# @package _global_
# Learn to go on with little stories, each about one animal in one place.
defaults:
  - override /model: gpt
  - override /data: toy_stories

tags: [toy, gpt]

model:
  width: 64
  feed_forward_size: 128
  max_positions: 64
data:
  batch_size: 8
search:
  max_new_tokens: 32
trainer:
  max_epochs: 2
  gradient_clip_val: 1.0
