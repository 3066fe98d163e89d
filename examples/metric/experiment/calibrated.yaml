# @package _global_
defaults:
  - toy_bow
  - _self_

task:
  metrics:
    - mcc
    - ece:
        _target_: torchmetrics.classification.MulticlassCalibrationError
        n_bins: 10
monitor: val/ece
