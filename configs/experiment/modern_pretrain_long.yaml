# @package _global_
# A second stage, with init_from= a checkpoint of modern_pretrain. Most reviews fit into one of these
# windows, so the bag of tokens is that of a whole review.
defaults:
  - modern_pretrain
  - _self_

tags: [modern, pretrain, long]
max_source_length: 512

data:
  batch_size: 8
task:
  frequency_bias: false # the first stage has learned the bias
  initial_mask_rate: 0.5
  bag_weight: 8.0
optimizer:
  lr: 0.003
trainer:
  max_epochs: 1
