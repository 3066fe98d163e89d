defaults:
  - /data@_global_.data: toy_stories
  - _self_

_target_: seqlab.tasks.pretraining.Pretraining
predictor:
  _target_: seqlab.predictors.mask_filler.MaskFiller
data_module: # reads the texts of any data= as documents
  _target_: seqlab.data.pretraining.PretrainingData
  line_break: null # a marker that the texts use in place of a newline
next_sentence: true # false: one segment in each example, and no next-sentence head
mask_rate: 0.15
frequency_bias: false # start a new model's output bias at the tokens' log frequencies
metrics: null # by _target_; each gets the predicted and the true ids of the masked tokens
