defaults:
  - _self_
  - model: lstm # names a task and a tokenizer, and the task names toy data
  - optimizer: adamw
  - schedule: linear
  - loss_scale: dynamic
  - search: default
  - trainer: cpu
  - callbacks: default
  - logger: csv
  - hydra: default
  - experiment: null # a complete recipe, on top of all the above
  - hparams_search: null
  - optional local: default # this machine's settings, which git ignores
  - debug: null

seed: null # drawn, and recorded in config.yaml, when none is given
tags: []
monitor: val/loss # picks best.ckpt
monitor_mode: null # min or max; needed only if the metric does not say which is better
test: true # score the best checkpoint on the test split
test_before: false # also score the starting weights there, as before/...
compile: false
save_every_n_steps: 1000 # last.ckpt; it is also saved after each validation and epoch
ckpt_path: null # resume from here; the config then comes from the checkpoint
init_from: null # start from the model and tokenizer of a checkpoint, a hub name or a folder
freeze: null # patterns of parameter names that are not trained, as in ["*embeddings"]
trust_checkpoint: false # true lets a checkpoint name any code to run

# Preprocessing. The checkpoint keeps it for eval and predict.
prefix: ""
max_source_length: null
max_target_length: null

output_dir: ${hydra:runtime.output_dir}

hydra:
  job:
    name: train
