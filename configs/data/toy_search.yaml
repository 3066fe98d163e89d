defaults:
  - base
  - _self_

_target_: seqlab.tasks.retrieval.toy.AnimalSearch
query_column: text
train_size: 1000
eval_size: 100
