# @package _global_
# Learn which of three topics a text is about.
defaults:
  - override /model: bow
  - override /data: toy_topics

tags: [toy, bow]

data:
  by_length: false
trainer:
  max_epochs: 3
