defaults:
  - /task@_global_.task: seq2seq
  - /tokenizer@_global_.tokenizer: bpe
  - _self_

_target_: seqlab.models.transformer.Transformer
width: 128
encoder_layers: 4
decoder_layers: 3
num_heads: 4
feed_forward_size: 384
activation: relu # or squared_relu, or swiglu
dropout: 0.0 # on the embeddings, and on what each layer adds to the residual stream
