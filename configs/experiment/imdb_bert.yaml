# @package _global_
# A tiny BERT from scratch or, with init_from=, from a checkpoint of bert_pretrain.
# For init_from=google-bert/bert-base-uncased, add optimizer.lr=3e-5.
defaults:
  - override /model: bert_classifier
  - override /data: imdb
  - override /schedule: polynomial

tags: [imdb, bert]
monitor: val/acc
max_source_length: 256

data:
  validation_fraction: 0.05
  stratify: false # so that the held-out reviews are those that pretraining has not seen
  batch_size: 32
tokenizer:
  vocab_size: 8192
optimizer:
  lr: 0.0005
schedule:
  warmup_steps: 100
trainer:
  max_epochs: 2
  gradient_clip_val: 1.0
