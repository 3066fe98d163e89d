defaults:
  - base
  - _self_

_target_: seqlab.tasks.multiple_choice.toy.AnimalQuiz
label_column: label
train_size: 1000
eval_size: 100
