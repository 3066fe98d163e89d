defaults:
  - /data@_global_.data: toy_questions
  - _self_

_target_: seqlab.tasks.question_answering.QuestionAnswering
overlap: 128 # tokens of the context that two windows share
max_answer_length: 30 # in tokens
no_answer: null # whether the answer may be empty; by default, if a training question has none
