defaults:
  - /data@_global_.data: toy_multilabel
  - _self_

_target_: seqlab.tasks.multilabel.MultiLabel
# What validation chooses it for: macro_f1 or micro_f1, or per_label for one each. Or a number.
threshold: macro_f1
balance: 0.0 # in the loss, a label's yes weighs (texts without it / texts with it) ** balance
metrics: null # by _target_; each gets the probabilities and the 0s and 1s, both (batch, labels)
