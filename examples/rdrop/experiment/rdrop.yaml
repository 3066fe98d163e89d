# @package _global_
defaults:
  - override /model: bert_classifier

task:
  _target_: rdrop.RDrop
  kl_weight: 1.0
optimizer:
  lr: 0.001
trainer:
  max_epochs: 1
