# @package _global_
defaults:
  - override /model: bert_classifier

freeze: [tokens, segments, positions]
optimizer:
  lr: 0.003
  groups:
    encoder:
      match: [blocks, embedding_norm]
      lr: 0.0003
      weight_decay: 0.1
trainer:
  max_epochs: 1
