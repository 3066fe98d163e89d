# @package _global_
# A tiny Transformer learns, from scratch, to turn "three one four" into "4 1 3".
defaults:
  - override /model: transformer
  - override /data: toy_digits
  - override /tokenizer: word
  - override /optimizer: muon

tags: [toy, transformer]
monitor: val/exact_match

data:
  eval_size: 200
model:
  width: 64
  feed_forward_size: 128
  encoder_layers: 2
  decoder_layers: 1
task:
  metrics: [exact_match]
optimizer:
  lr: 0.01
schedule:
  warmup_steps: 30
search:
  max_length: 16
trainer:
  max_epochs: 3
  gradient_clip_val: 1.0
