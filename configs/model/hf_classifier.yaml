# Any classifier of transformers; needs the hf extra. init_from= brings weights and replaces `config`.
defaults:
  - /task@_global_.task: classification
  - /tokenizer@_global_.tokenizer: wordpiece
  - _self_

_target_: seqlab.models.hf.HfClassifier
config: # as in a config.json, for random weights
  model_type: distilbert
  dim: 64
  hidden_dim: 256
  n_layers: 2
  n_heads: 2
  pad_token_id: 0
config_overrides: {} # on top of either config, as in +model.config_overrides.dropout=0.2
