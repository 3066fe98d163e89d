# Clark et al., 2018
defaults:
  - hub
  - _self_

name: allenai/ai2_arc
subset: ARC-Easy
text_column: question
label_column: answerKey
