defaults:
  - default
  - parts/gpu@_global_
  - _self_

accelerator: gpu
