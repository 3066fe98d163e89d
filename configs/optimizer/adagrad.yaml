defaults:
  - base
  - _self_

inner:
  _target_: torch.optim.Adagrad
lr: 0.05
