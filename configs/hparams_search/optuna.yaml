# @package _global_
# Search for the best `monitor`, without touching the test split. Needs the optuna extra.
# Add to the space on the command line, as in "data.batch_size=choice(16,32)".
defaults:
  - override /hydra/sweeper: optuna
  - override /hydra/sweeper/sampler: tpe
  - _self_

test: false
seed: 0 # trials differ in their settings alone

hydra:
  mode: MULTIRUN
  sweeper:
    direction: ${seqlab.direction:${monitor},${monitor_mode}}
    n_trials: 20
    n_jobs: 1
    max_failure_rate: 1.0 # a trial that fails or diverges does not end the search
    sampler:
      seed: 0 # run again in the same folder, the search repeats its trials and skips the finished
    params:
      optimizer.lr: tag(log, interval(0.0001, 0.03))
      optimizer.weight_decay: tag(log, interval(0.0001, 0.1))
