defaults:
  - parts/modern@_here_
  - /task@_global_.task: tagging
  - /tokenizer@_global_.tokenizer: wordpiece
  - _self_

_target_: seqlab.models.modern_tagger.ModernTagger
