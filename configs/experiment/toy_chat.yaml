# @package _global_
# Learn to answer two questions about an animal.
defaults:
  - override /model: gpt
  - override /data: toy_chats

tags: [toy, chat]

model:
  width: 64
  feed_forward_size: 128
  max_positions: 128
task:
  metrics: [exact_match]
search:
  max_new_tokens: 12
optimizer:
  lr: 0.005
trainer:
  max_epochs: 3
  gradient_clip_val: 1.0
