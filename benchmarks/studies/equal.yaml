# Four names for one model, so no verdict may be "better".
output: logs/equal_study
common: [experiment=imdb_bow, data.train_rows=2000, trainer.max_epochs=2]
methods:
  poor_default: [optimizer.lr=1e-5]
  itself: [optimizer.lr=1e-5]
  good_default: [optimizer.lr=3e-3]
  other_weights: [model.embedding_size=129] # one more than 128, so the same seeds draw other weights
tune:
  optimizer.lr: {log: [1e-4, 1e-1]}
trials: 4
seeds: 5
metric: acc
margin: 0.02
