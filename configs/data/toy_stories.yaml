defaults:
  - base
  - _self_

_target_: seqlab.data.synthetic.Stories
train_size: 2000
eval_size: 200
