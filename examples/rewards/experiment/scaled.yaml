# @package _global_
defaults:
  - toy_reward
  - _self_

task:
  _target_: variants.Scaled
