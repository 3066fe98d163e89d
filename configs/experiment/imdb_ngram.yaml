# @package _global_
# Hashed trigrams with naive-Bayes weights, on IMDB.
defaults:
  - override /model: ngram
  - override /data: imdb
  - override /optimizer: sgd

tags: [imdb, ngram]

data:
  validation_fraction: 0.05
  batch_size: 64
  by_length: false
tokenizer:
  vocab_size: 200000
model:
  buckets: 4194304
  dropout: 0.5
  sparse: true
optimizer:
  lr: 0.5
trainer:
  max_epochs: 8
