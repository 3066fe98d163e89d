defaults:
  - /task@_global_.task: tagging
  - /tokenizer@_global_.tokenizer: word
  - _self_

_target_: seqlab.models.lstm_tagger.LstmTagger
embedding_size: 100
letter_size: 32
spelling_size: 128 # filters of the convolution over a word's letters
width: 128 # of each direction
num_layers: 2
dropout: 0.3
word_dropout: 0.25 # the share of words that are known by their spelling alone in training
