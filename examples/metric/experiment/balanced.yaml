# @package _global_
# A metric of your own. seqlab-report tests it over the rows, as it does the built-in ones.
defaults:
  - toy_bow
  - _self_

task:
  metrics:
    - _target_: balanced.BalancedAccuracy
monitor: val/balanced_accuracy
