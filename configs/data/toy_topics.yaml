defaults:
  - base
  - _self_

_target_: seqlab.tasks.classification.toy.Topics
label_column: label
train_size: 2000
eval_size: 500
