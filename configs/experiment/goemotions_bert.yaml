# @package _global_
# Fine-tune a small BERT to name the emotions in a comment.
defaults:
  - override /model: bert_classifier
  - override /task: multilabel
  - override /data: goemotions

tags: [goemotions, multilabel, bert]
init_from: sentence-transformers/all-MiniLM-L6-v2
monitor: val/macro_f1
max_source_length: 64
freeze: [tokens] # half of all parameters, and few of them occur in a batch

task:
  balance: 0.5 # two epochs are too few to learn the rare labels without it
model:
  attention_dropout: 0.0
data:
  batch_size: 32
optimizer:
  lr: 0.00015
  groups:
    head: { match: [classifier], lr: 0.001 }
schedule:
  warmup_steps: 100
trainer:
  max_epochs: 2
  gradient_clip_val: 1.0
