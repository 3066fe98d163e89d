# @package _global_
# Learn to find a name, or to say that the text has none.
defaults:
  - override /model: hf_spans

tags: [toy, question_answering]
monitor: val/f1
max_source_length: 24

task:
  overlap: 4
optimizer:
  lr: 0.002
schedule:
  warmup_steps: 20
trainer:
  max_epochs: 2
  gradient_clip_val: 1.0
