# Any token classifier of transformers; needs the hf extra. init_from= brings weights and replaces
# `config`.
defaults:
  - /task@_global_.task: tagging
  - /tokenizer@_global_.tokenizer: wordpiece
  - _self_

_target_: seqlab.models.hf_tagger.HfTagger
config: # as in a config.json, for random weights
  model_type: electra
  embedding_size: 64
  hidden_size: 64
  intermediate_size: 256
  num_hidden_layers: 2
  num_attention_heads: 2
  pad_token_id: 0
config_overrides: {} # on top of either config, as in +model.config_overrides.classifier_dropout=0.2
