defaults:
  - parts/modern@_here_
  - /task@_global_.task: classification
  - /tokenizer@_global_.tokenizer: wordpiece
  - _self_

_target_: seqlab.models.modern.ModernClassifier
