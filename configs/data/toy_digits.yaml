defaults:
  - base
  - _self_

_target_: seqlab.tasks.seq2seq.toy.ReversedDigits
target_column: target
train_size: 4000
eval_size: 500
min_digits: 4
max_digits: 8
