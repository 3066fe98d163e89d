# @package _global_
# Summarise news with an LSTM that can copy from the article. Lead-3 is scored beside it.
defaults:
  - override /model: lstm
  - override /data: cnndm
  - override /optimizer: muon
  - override /schedule: wsd

tags: [cnndm, lstm, pointer]
max_source_length: 192
max_target_length: 100

data:
  batch_size: 32
tokenizer:
  vocab_size: 5000
model:
  variant: fused
  width: 128
  dropout: 0.2
  bidirectional: true
  tie_embeddings: true
  copy: true
  coverage: true
task:
  coverage_weight: 1.0
  metrics: [rouge]
  decode_validation: false
  lead_sentences: 3
optimizer:
  lr: 0.005
  betas: [0.9, 0.98]
  weight_decay: 0.1
schedule:
  warmup_steps: 50
  decay_fraction: 0.7
search:
  num_beams: 4
  min_length: 55
  max_length: 100
  no_repeat_ngram_size: 3
  early_stopping: true
trainer:
  max_epochs: 6
  gradient_clip_val: 1.0
