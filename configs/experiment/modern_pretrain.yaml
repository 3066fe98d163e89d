# @package _global_
# Pretrain the modern encoder on real text, at a size that suits a CPU. Any data= with a text column works.
defaults:
  - override /model: modern
  - override /data: imdb
  - override /optimizer: muon
  - override /schedule: wsd

tags: [modern, pretrain]

data:
  validation_fraction: 0.05 # as in imdb_modern, whose validation reviews thus stay unseen
  batch_size: 16
task:
  frequency_bias: true
  initial_mask_rate: 0.3
  bag_weight: 1.0
  data_module:
    line_break: <br />
tokenizer:
  vocab_size: 8192
model:
  max_positions: 1024 # for the classifiers that start from it
optimizer:
  lr: 0.006
  betas: [0.9, 0.95]
  weight_decay: 0.05
schedule:
  warmup_steps: 50
  decay_fraction: 0.6
trainer:
  max_epochs: 2
  gradient_clip_val: 1.0
