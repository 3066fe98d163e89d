_target_: seqlab.data.tokenizers.Words
vocab_size: 30000
min_frequency: 1
lowercase: null # by default true, unless the model has to write text
