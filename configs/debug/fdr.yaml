# @package _global_
# One batch each of training, validation and test.
defaults:
  - default
  - _self_

trainer:
  fast_dev_run: true
