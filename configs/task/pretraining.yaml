defaults:
  - /data@_global_.data: toy_stories
  - _self_

_target_: seqlab.tasks.pretraining.Pretraining
predictor:
  _target_: seqlab.tasks.pretraining.mask_filler.MaskFiller
data_module: # reads the texts of any data= as documents
  _target_: seqlab.tasks.pretraining.data.PretrainingData
  line_break: null # a marker that the texts use in place of a newline
next_sentence: true # false: one segment in each example, and no next-sentence head
mask_rate: 0.15
# These two are for training only, so that validation losses compare.
initial_mask_rate: null # a higher rate to start with, which falls linearly to mask_rate
whole_words: false # true masks all the pieces of a word together
bag_weight: 0.0 # of the loss for predicting all of a text's tokens from one vector
frequency_bias: false # start a new model's output bias at the tokens' log frequencies
metrics: null # by _target_; each gets the predicted and the true ids of the masked tokens
