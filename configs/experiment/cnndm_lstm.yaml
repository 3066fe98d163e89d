# @package _global_
# Summarise news. On a few thousand articles this loses to lead-3, which is scored beside it.
defaults:
  - override /model: lstm
  - override /data: cnndm

tags: [cnndm, lstm]
max_source_length: 256
max_target_length: 100

data:
  batch_size: 32
tokenizer:
  vocab_size: 5000
model:
  variant: fused
  width: 256
  dropout: 0.2
  bidirectional: true
  tie_embeddings: true
task:
  label_smoothing: 0.1
  metrics: [rouge]
  decode_validation: false
  lead_sentences: 3
optimizer:
  lr: 0.003
  betas: [0.9, 0.98]
schedule:
  warmup_steps: 200
search:
  num_beams: 4
  min_length: 50
  max_length: 100
  no_repeat_ngram_size: 3
  early_stopping: true
trainer:
  max_epochs: 5
  gradient_clip_val: 1.0
