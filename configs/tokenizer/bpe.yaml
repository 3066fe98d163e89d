# One vocabulary for sources and targets.
_target_: seqlab.data.tokenizers.BytePairs
vocab_size: 8000
lowercase: false
