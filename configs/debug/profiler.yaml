# @package _global_
# Where one epoch's time goes.
defaults:
  - default
  - _self_

trainer:
  profiler: simple # or advanced, or pytorch
  detect_anomaly: false
