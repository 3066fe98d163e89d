defaults:
  - /data@_global_.data: toy_legs
  - _self_

_target_: seqlab.tasks.reward.Reward
predictor:
  _target_: seqlab.predictors.generator.Generator
reward: last_number # exact, or module.function, which is called as function(text, row)
samples: 8 # answers for each row, in training and in scoring; 1 scores with the search as it is set
template: "Question: {text}\nAnswer:" # any column can be a {placeholder}
shots: 0 # rows of the training split that are shown first, with their targets; drawn under data.seed
chat: null # whether the prompt goes through the model's chat template; by default, if it has one
kl_weight: 0.0 # of the KL divergence from the model that the run started from
metrics: null # by _target_; each gets a row's first sample, and its target
