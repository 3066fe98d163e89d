defaults:
  - /task@_global_.task: classification
  - /tokenizer@_global_.tokenizer: word
  - _self_

_target_: seqlab.models.bow.BagOfWords
embedding_size: 128
hidden_sizes: [128, 96]
init_scale: 0.01 # of the embeddings
sparse: false # sparse gradients need optimizer=adagrad or sgd, and no clipping
