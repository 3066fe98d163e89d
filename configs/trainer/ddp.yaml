defaults:
  - gpu
  - _self_

devices: auto
strategy: ddp # a sweep needs ddp_spawn, or a launcher that starts the ranks
