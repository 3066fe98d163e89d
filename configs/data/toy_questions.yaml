defaults:
  - base
  - _self_

_target_: seqlab.tasks.question_answering.toy.WhoWasThere
context_column: text
train_size: 1000
eval_size: 100
