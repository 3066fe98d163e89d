# @package _global_
# A bag of words on IMDB: summed embeddings and dense layers.
defaults:
  - override /model: bow
  - override /data: imdb

tags: [imdb, bow]

data:
  validation_fraction: 0.05
  batch_size: 32
  by_length: false
optimizer:
  lr: 0.001
  eps: 1.0e-4 # damps the steps of rare words
trainer:
  max_epochs: 1
