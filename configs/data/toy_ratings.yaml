defaults:
  - base
  - _self_

_target_: seqlab.tasks.regression.toy.Ratings
label_column: label
train_size: 2000
eval_size: 500
