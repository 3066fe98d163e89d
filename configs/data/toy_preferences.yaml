defaults:
  - base
  - _self_

_target_: seqlab.tasks.preference.toy.RightFood
prompt_column: text
train_size: 1000
eval_size: 100
