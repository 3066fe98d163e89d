defaults:
  - /data@_global_.data: toy_topics
  - _self_

_target_: windows.Windows
overlap: 2 # tokens that two windows share
metrics:
  - acc:
      _target_: seqlab.tasks.text_metrics.ExactMatch
