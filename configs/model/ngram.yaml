defaults:
  - /task@_global_.task: classification
  - /tokenizer@_global_.tokenizer: word
  - _self_

_target_: seqlab.models.bow.BagOfNgrams
order: 3
buckets: 262144 # memory grows with buckets times classes
smoothing: 1.0 # added to each count of the naive-Bayes ratios
dropout: 0.0
sparse: false # much faster with many buckets; needs optimizer=adagrad or sgd, and no clipping
