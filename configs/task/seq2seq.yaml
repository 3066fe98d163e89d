defaults:
  - /data@_global_.data: toy_digits
  - _self_

_target_: seqlab.tasks.seq2seq.Seq2Seq
predictor:
  _target_: seqlab.predictors.generator.Generator
label_smoothing: 0.0 # in training only: val/loss and test/loss are plain cross-entropy
loss_per: token # or sequence: the sum over tokens, divided by the batch size
coverage_weight: 0.0 # of the loss for attending to a position again, in a model that copies
# One of torchmetrics gets two lists of texts. A row with several references has a list in the second,
# if the type hints of its `update` allow one.
metrics: [exact_match, bleu, rouge] # also chrf, or any by _target_
decode_validation: true # false leaves validation with loss and perplexity, and saves the search
lead_sentences: 0 # 3 also scores each source's first three sentences as its summary
