defaults:
  - base
  - _self_

inner:
  _target_: torch.optim.Adam
lr: 0.003
betas: [0.9, 0.999]
eps: 1.0e-8
fused: true
