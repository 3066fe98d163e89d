# @package _global_
# The modern encoder with its pretraining heads.
defaults:
  - parts/modern@model
  - /task@_global_.task: pretraining
  - /tokenizer@_global_.tokenizer: wordpiece
  - _self_

model:
  _target_: seqlab.models.modern.ModernPretrainer
task:
  next_sentence: false
max_source_length: 128 # the window that sentences are packed into
