defaults:
  - /data@_global_.data: toy_quiz
  - _self_

_target_: seqlab.tasks.multiple_choice.MultipleChoice
template: "Question: {text}\nAnswer:" # any column can be a {placeholder}; each choice follows, after a space
shots: 0 # rows of the training split that are shown first, with their answers; drawn under data.seed
label_format: null # name, number, number_from_1, text or letter; by default, the one that fits a whole file
blank: null # as in _: each choice takes its place in the question, and the text after it is scored
