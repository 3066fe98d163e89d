defaults:
  - /task@_global_.task: seq2seq
  - /tokenizer@_global_.tokenizer: word
  - _self_

_target_: my_transformer.Transformer
width: 64
layers: 2
