defaults:
  - /data@_global_.data: toy_tagging
  - _self_

_target_: seqlab.tasks.tagging.Tagging
label_smoothing: 0.0 # in training only
metrics: null # by _target_; each gets the probabilities (words, tags) and the true tags (words,)
