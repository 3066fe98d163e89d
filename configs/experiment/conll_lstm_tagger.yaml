# @package _global_
# Tag named entities from scratch. Name the files with data.train=, data.validation= and data.test=.
# For parts of speech, add data.format=conllu monitor=val/token_acc.
defaults:
  - override /model: lstm_tagger
  - override /data: files

tags: [conll, tagging]
monitor: val/entity_f1

data:
  format: conll
  batch_size: null
  max_tokens: 600
model:
  width: 192
  dropout: 0.4
  word_dropout: 0.3
optimizer:
  lr: 0.004
schedule:
  warmup_steps: 100
trainer:
  max_epochs: 14
  gradient_clip_val: 1.0
