# @package _global_
defaults:
  - override /model: bert_classifier

freeze: [tokens, segments, positions]
optimizer:
  lr: 0.001 # of all that no group matches: here, the pooler and the classifier
  groups:
    encoder:
      match: [blocks, embedding_norm]
      lr: 3.0e-5
      weight_decay: 0.1
trainer:
  max_epochs: 1
