defaults:
  - /task@_global_.task: language_model
  - /tokenizer@_global_.tokenizer: bpe
  - _self_

_target_: seqlab.models.gpt.Gpt
width: 128
num_layers: 2
num_heads: 4
feed_forward_size: 384
max_positions: 256 # also the window that documents are packed into, unless max_source_length is less
rotary_base: 10000.0
norm_eps: 1.0e-6
tie_embeddings: true
init_scale: 0.02
dropout: 0.0
