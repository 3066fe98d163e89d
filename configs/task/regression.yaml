defaults:
  - /data@_global_.data: toy_ratings
  - _self_

_target_: seqlab.tasks.regression.Regression
metrics: [mse, pearson, spearman] # also mae, or any by _target_; each gets the predictions and the references, both (B,)
