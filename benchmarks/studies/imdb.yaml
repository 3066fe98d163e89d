# The bag of words against the bag of n-grams, on all of IMDB.
output: logs/imdb_study
common: [trainer.max_epochs=2]
methods:
  words: [experiment=imdb_bow]
  n-grams:
    overrides: [experiment=imdb_ngram]
    tune:
      optimizer.lr: {log: [1e-2, 10]} # SGD needs higher rates than AdamW
tune:
  optimizer.lr: {log: [1e-4, 1e-1]}
trials: 5
seeds: 5
metric: acc
margin: 0.005
