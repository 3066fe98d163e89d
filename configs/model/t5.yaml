# A small T5 to train from scratch. init_from= replaces all of this but the dropout.
defaults:
  - /task@_global_.task: seq2seq
  - /tokenizer@_global_.tokenizer: bpe
  - _self_

_target_: seqlab.models.t5.T5
start_id: 0
width: 128
num_heads: 4
head_size: 32
feed_forward_size: 512
encoder_layers: 2
decoder_layers: 2
activation: relu # or gelu, gelu_new (the tanh approximation), silu
gated: false # T5 1.1 is gated gelu_new, untied and unscaled
tie_embeddings: true
scale_output: true # by width ** -0.5, before the head
num_buckets: 32 # of the relative position bias
max_distance: 128
norm_eps: 1.0e-6
dropout: 0.1
