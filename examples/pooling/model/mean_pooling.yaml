defaults:
  - hf_classifier
  - _self_

_target_: mean_pooling.MeanPooling
