# @package _global_
# A grid over learning rates and seeds that leaves the test split alone.
test: false

hydra:
  mode: MULTIRUN
  sweeper:
    params:
      optimizer.lr: 0.001,0.003,0.01
      seed: 1,2
