# @package _global_
# Fine-tune DistilBERT to answer questions about a paragraph.
defaults:
  - override /model: hf_spans
  - override /data: squad

tags: [squad, question_answering]
init_from: distilbert/distilbert-base-uncased
monitor: val/f1
max_source_length: 384

data:
  batch_size: 16
  validation_fraction: 0.02
optimizer:
  lr: 5.0e-5
schedule:
  warmup_steps: 100
trainer:
  max_epochs: 2
  gradient_clip_val: 1.0
