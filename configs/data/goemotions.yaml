# Demszky et al., 2020
defaults:
  - hub
  - _self_

name: google-research-datasets/go_emotions
subset: simplified
label_column: labels
label_flags: false # a row lists its labels' numbers
