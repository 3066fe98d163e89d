# @package _global_
# Learn to rate a text by its words of praise and complaint.
defaults:
  - override /model: bow
  - override /task: regression

tags: [toy, regression]
monitor: val/spearman

data:
  by_length: false
trainer:
  max_epochs: 3
