# Any model of transformers for extractive question answering; needs the hf extra.
# init_from= brings weights and replaces `config`.
defaults:
  - /task@_global_.task: question_answering
  - /tokenizer@_global_.tokenizer: wordpiece
  - _self_

_target_: seqlab.models.hf_spans.HfSpans
config: # as in a config.json, for random weights
  model_type: bert
  hidden_size: 64
  intermediate_size: 128
  num_hidden_layers: 2
  num_attention_heads: 2
  pad_token_id: 0
config_overrides: {} # on top of either config, as in +model.config_overrides.hidden_dropout_prob=0.2
