defaults:
  - base
  - _self_

inner:
  _target_: torch.optim.SGD
lr: 0.1
momentum: 0.0
