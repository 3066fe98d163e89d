defaults:
  - base
  - _self_

_target_: seqlab.tasks.toy.Stories
train_size: 2000
eval_size: 200
