_target_: seqlab.data.wordpiece.WordPieces
vocab_size: 30522
lowercase: true
strip_accents: false # true is as in bert-base-uncased, and strips the vowels of Hindi and Thai too
