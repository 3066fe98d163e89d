# @package _global_
# Adapters on a bag of words, whose own weights stay as they were drawn unless init_from= brings some.
defaults:
  - override /model: bow
  - override /adapter: lora

tags: [toy, lora]

model:
  init_scale: 1.0
optimizer:
  lr: 0.005
trainer:
  max_epochs: 3
