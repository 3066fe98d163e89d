# @package _global_
# Fine-tune t5-small to summarise news. The test split is scored before and after.
defaults:
  - override /model: t5
  - override /data: cnndm

tags: [cnndm, t5]
init_from: google-t5/t5-small
test_before: true
prefix: "summarize: "
max_source_length: 512
max_target_length: 128

data:
  batch_size: 8
task:
  metrics: [rouge]
  decode_validation: false
  lead_sentences: 3
optimizer:
  lr: 0.0003
schedule:
  warmup_steps: 10
search:
  num_beams: 4
  min_length: 30
  max_length: 128
  no_repeat_ngram_size: 3
  early_stopping: true
trainer:
  max_epochs: 1
  gradient_clip_val: 1.0
