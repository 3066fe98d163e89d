defaults:
  - /data@_global_.data: toy_search
  - _self_

_target_: seqlab.tasks.retrieval.Retrieval
data_module: # draws the batches at random, and knows the corpus
  _target_: seqlab.tasks.retrieval.data.RetrievalData
temperature: 0.05 # the similarities are divided by it
query_prefix: null # as in "query: "; by default, the prompt that a hub model came with
passage_prefix: null
corpus: null # for seqlab-predict: a file of passages to rank
