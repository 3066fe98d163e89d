# @package _global_
# Learn which topics a text mentions: none, one or several.
defaults:
  - override /model: bow
  - override /task: multilabel

tags: [toy, multilabel]
monitor: val/macro_f1

data:
  by_length: false
trainer:
  max_epochs: 3
