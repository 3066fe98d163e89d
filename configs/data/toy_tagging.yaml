defaults:
  - base
  - _self_

_target_: seqlab.tasks.tagging.toy.Travels
label_column: label
train_size: 2000
eval_size: 500
