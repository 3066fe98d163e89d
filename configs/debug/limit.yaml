# @package _global_
# A few batches of each split, for three epochs.
defaults:
  - default
  - _self_

trainer:
  max_epochs: 3
  limit_train_batches: 10
  limit_val_batches: 2
  limit_test_batches: 2
