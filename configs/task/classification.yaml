defaults:
  - /data@_global_.data: toy_topics
  - _self_

_target_: seqlab.tasks.classification.Classification
predictor:
  _target_: seqlab.predictors.classifier.Classifier
label_smoothing: 0.0 # in training only
metrics: null # besides acc and macro_f1: [mcc], or any torchmetrics metric by _target_
