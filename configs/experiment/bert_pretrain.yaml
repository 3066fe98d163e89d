# @package _global_
# Pretrain a tiny BERT on real text, at a size that suits a CPU. Any data= with a text column works.
defaults:
  - override /model: bert
  - override /data: imdb
  - override /schedule: polynomial

tags: [bert, pretrain]

data:
  validation_fraction: 0.05 # as in imdb_bert, whose validation reviews thus stay unseen
  batch_size: 32
task:
  frequency_bias: true
  data_module:
    line_break: <br />
tokenizer:
  vocab_size: 8192
model:
  local_init: true
  dropout: 0.0 # a model this small underfits
  attention_dropout: 0.0
optimizer:
  lr: 0.002
  betas: [0.9, 0.98]
  eps: 1.0e-6
schedule:
  warmup_steps: 100
trainer:
  max_epochs: 4
  gradient_clip_val: 1.0
