defaults:
  - /data@_global_.data: toy_stories
  - _self_

_target_: seqlab.tasks.language_model.LanguageModel
predictor:
  _target_: seqlab.tasks.language_model.continuer.Continuer
data_module: # packs the training documents of any data=
  _target_: seqlab.tasks.language_model.documents.PackedData
# The rest is for data with a target column.
separator: "\n" # ends a prompt; where the tokenizer drops it, the end token does
metrics: null # of the written texts and their targets: exact_match, bleu, chrf, rouge, or any by _target_
decode_validation: false # true also writes a text for each validation row
