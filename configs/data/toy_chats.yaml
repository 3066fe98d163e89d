defaults:
  - base
  - _self_

_target_: seqlab.tasks.language_model.toy.AnimalChats
messages_column: messages
train_size: 1000
eval_size: 100
