defaults:
  - default
  - _self_

accelerator: gpu
