# Any causal language model of transformers; needs the hf extra. init_from= brings weights and
# replaces `config`.
defaults:
  - /task@_global_.task: language_model
  - /tokenizer@_global_.tokenizer: bpe
  - _self_

_target_: seqlab.models.hf_causal.HfCausal
config: # as in a config.json, for random weights
  model_type: gpt2
  n_embd: 64
  n_layer: 2
  n_head: 2
  n_positions: 256
config_overrides: {} # on top of either config, as in +model.config_overrides.resid_pdrop=0.2
