defaults:
  - /data@_global_.data: toy_topics
  - _self_

_target_: seqlab.tasks.classification.Classification
predictor:
  _target_: seqlab.predictors.classifier.Classifier
label_smoothing: 0.0 # in training only
# One of torchmetrics gets the probabilities (B, classes) and the labels (B,). A Binary one gets the second
# label's probability (B,), and a regression, clustering or nominal one the predicted index.
metrics: null # besides acc and macro_f1: [mcc], or any by _target_
