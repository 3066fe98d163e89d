# For eval: the model's own task. Any other key can be set with a +.
defaults:
  - /data@_global_.data: from_checkpoint
  - _self_

metrics: ???
no_answer: ???
shots: ???
