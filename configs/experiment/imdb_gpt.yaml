# @package _global_
# A language model of film reviews, at a size that suits a CPU. Any data= with a text column works.
defaults:
  - override /model: gpt
  - override /data: imdb
  - override /optimizer: muon
  - override /schedule: wsd

tags: [imdb, gpt]
monitor: val/bits_per_byte

data:
  validation_fraction: 0.01
  batch_size: 8
tokenizer:
  vocab_size: 8192
model:
  width: 128
  num_layers: 4
  num_heads: 2
  feed_forward_size: 384
  tie_embeddings: false
optimizer:
  lr: 0.004
  betas: [0.9, 0.95]
  weight_decay: 0.05
  groups: # a short run learns faster if these move faster
    embedding: { match: [embedding], lr: 0.1, weight_decay: 0.0 }
    norms: { match: ["*norm"], lr: 0.015 }
schedule:
  warmup_steps: 30
  decay_fraction: 0.6
trainer:
  max_steps: 3200 # four fifths of an epoch
  gradient_clip_val: 1.0
