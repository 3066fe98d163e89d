defaults:
  - base
  - _self_

_target_: seqlab.data.synthetic.MixedTopics
label_column: label
train_size: 2000
eval_size: 500
