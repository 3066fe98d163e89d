# @package _global_
# The same three batches, again and again: train/loss should fall towards zero.
defaults:
  - default
  - _self_

trainer:
  max_epochs: 100
  overfit_batches: 3
  check_val_every_n_epoch: 20
  detect_anomaly: false
schedule:
  warmup_steps: 0
test: false
