defaults:
  - /data@_global_.data: toy_preferences
  - _self_

_target_: seqlab.tasks.preference.Preference
predictor:
  _target_: seqlab.predictors.generator.Generator
beta: 0.1 # higher keeps the model nearer to the one that it started from
chat: false # true puts plain texts into the model's chat template too, as conversations always are
separator: "" # between a prompt and its reply, if they are plain texts
metrics: null # by _target_; each gets the replies that the model writes in the test, and the chosen ones
