# @package _global_
# imdb_modern with 1,000 labelled reviews, which is where pretraining pays most.
defaults:
  - imdb_modern
  - _self_

tags: [imdb, modern, 1k]

data:
  train_rows: 1000
  batch_size: 16
optimizer:
  lr: 0.0005 # for a pretrained start; from scratch, 0.01 is best
trainer:
  max_epochs: 3
