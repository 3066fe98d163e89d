# @package _global_
# German to English. For the model without attention, add model.variant=plain.
defaults:
  - override /model: lstm
  - override /data: multi30k

tags: [multi30k, lstm]
monitor: val/bleu

data:
  batch_size: 96
tokenizer:
  vocab_size: 5000
model:
  variant: fused
  width: 256
  dropout: 0.3
  bidirectional: true
  tie_embeddings: true
task:
  label_smoothing: 0.1
optimizer:
  lr: 0.003
  betas: [0.9, 0.98]
schedule:
  warmup_steps: 200
search:
  num_beams: 5
  max_length: 80
trainer:
  max_epochs: 12
  gradient_clip_val: 1.0
