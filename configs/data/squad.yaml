# Rajpurkar et al., 2016. Its test set is not public, so its validation set is the test here.
defaults:
  - hub
  - _self_

name: rajpurkar/squad
splits:
  test: validation
