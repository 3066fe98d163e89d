defaults:
  - default
  - _self_

accelerator: mps
