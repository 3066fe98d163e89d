# @package _global_
defaults:
  - toy_preference
  - _self_

task:
  _target_: ipo.Ipo
