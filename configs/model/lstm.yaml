defaults:
  - /task@_global_.task: seq2seq
  - /tokenizer@_global_.tokenizer: bpe
  - _self_

_target_: seqlab.models.lstm.LSTMSeq2Seq
# plain: no attention. attention: Luong's, with input feeding. fused: LSTM, attention, LSTM.
variant: attention
width: 128
num_layers: 2
dropout: 0.0
init_scale: 0.1
bidirectional: false
tie_embeddings: false # one table for source, target and output
tanh: false # on the attention variant's combined vector
copy: false # a pointer-generator, which can take each token from the source
coverage: false # the pointer is told how much it has attended to each position so far
