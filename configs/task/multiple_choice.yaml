defaults:
  - /data@_global_.data: toy_quiz
  - _self_

_target_: seqlab.tasks.multiple_choice.MultipleChoice
template: "Question: {text}\nAnswer:" # each choice follows it, after a space
shots: 0 # rows of the training split that are shown first, with their answers; drawn under data.seed
