# @package _global_
# German to English, with a Transformer of 2.1 million weights that is trained from scratch.
defaults:
  - override /model: transformer
  - override /data: multi30k
  - override /optimizer: muon
  - override /schedule: wsd

tags: [multi30k, transformer]
monitor: val/bleu

data:
  batch_size: 128
tokenizer:
  vocab_size: 6000
model:
  dropout: 0.2
task:
  label_smoothing: 0.1
  metrics: [bleu]
optimizer:
  lr: 0.005
  betas: [0.9, 0.98]
  weight_decay: 0.1
schedule:
  warmup_steps: 200
  decay_fraction: 0.7
search:
  num_beams: 5
  max_length: 80
trainer:
  max_epochs: 28
  check_val_every_n_epoch: 4 # each one translates the whole split
  gradient_clip_val: 1.0
