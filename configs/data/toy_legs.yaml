defaults:
  - base
  - _self_

_target_: seqlab.tasks.reward.toy.Legs
target_column: target
train_size: 1000
eval_size: 100
batch_size: 16
