# Forty jobs of a few seconds each, for benchmarks.parallel. It needs no data.
output: logs/short_jobs_study
common: [experiment=toy_bow, data.train_size=4000, trainer.max_epochs=3]
methods:
  deep: []
  shallow: ["model.hidden_sizes=[]"]
tune:
  optimizer.lr: {log: [1e-5, 1e-2]}
trials: 3
seeds: 5
metric: loss
