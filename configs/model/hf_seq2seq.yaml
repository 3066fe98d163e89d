# Any encoder-decoder of transformers; needs the hf extra. init_from= brings weights, and replaces
# `config` and `start_id`.
defaults:
  - /task@_global_.task: seq2seq
  - /tokenizer@_global_.tokenizer: bpe
  - _self_

_target_: seqlab.models.hf.HfSeq2Seq
start_id: 0
config: # as in a config.json, for random weights
  model_type: bart
  d_model: 64
  encoder_layers: 2
  decoder_layers: 2
  encoder_attention_heads: 4
  decoder_attention_heads: 4
  encoder_ffn_dim: 256
  decoder_ffn_dim: 256
  pad_token_id: 0
config_overrides: {} # on top of either config, as in +model.config_overrides.dropout=0.2
