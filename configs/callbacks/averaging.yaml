# Validation, best.ckpt and the test use a moving average of the weights.
defaults:
  - default
  - _self_

averaging:
  _target_: seqlab.training.averaging.AveragedWeights
  decay: 0.995 # the average reaches back about 1 / (1 - decay) optimizer steps
