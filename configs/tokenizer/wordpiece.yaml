_target_: seqlab.data.wordpiece.WordPieces
vocab_size: 30522
lowercase: true # which strips accents too
