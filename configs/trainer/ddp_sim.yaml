# Two CPU processes, to try out distributed code without GPUs.
defaults:
  - cpu
  - _self_

devices: 2
strategy: ddp_spawn
