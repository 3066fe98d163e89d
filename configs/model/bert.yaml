# @package _global_
# BERT with its pretraining heads.
defaults:
  - parts/bert@model
  - /task@_global_.task: pretraining
  - /tokenizer@_global_.tokenizer: wordpiece
  - _self_

model:
  _target_: seqlab.models.bert.BertPretrainer
max_source_length: 128 # the window that sentences are packed into
