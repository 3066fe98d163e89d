# Cobbe et al., 2021
defaults:
  - hub
  - _self_

name: openai/gsm8k
subset: main
text_column: question
target_column: answer
