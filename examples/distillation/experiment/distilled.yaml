# @package _global_
defaults:
  - override /model: bow

model:
  embedding_size: 8
  hidden_sizes: []
task:
  _target_: distillation.Distillation
  teacher: ??? # a classifier's checkpoint, or its name on the hub
  temperature: 2.0
  share: 0.5 # of the loss that comes from the teacher; the rest is from the labels
data:
  raw_column: ${data.text_column}
optimizer:
  lr: 0.01
trainer:
  max_epochs: 2
