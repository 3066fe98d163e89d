# Hermann et al., 2015; See et al., 2017
defaults:
  - hub
  - _self_

name: abisee/cnn_dailymail
subset: 3.0.0
text_column: article
target_column: highlights
