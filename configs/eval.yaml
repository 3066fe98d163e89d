# ??? stands for "as in the checkpoint".
defaults:
  - _self_
  - data: from_checkpoint
  - search: from_checkpoint
  - trainer: cpu
  - callbacks: progress_bar
  - logger: none
  - hydra: default

ckpt_path: null
pretrained: null # or a hub name or a folder, in place of ckpt_path
trust_checkpoint: false # true lets a checkpoint name any code to run
split: test # with the named test sets; or test_NAME, validation or train
tags: []

seed: ??? # for sampling
prefix: ???
max_source_length: ???
max_target_length: ???
task: { metrics: "???" }

output_dir: ${hydra:runtime.output_dir}

hydra:
  job:
    name: eval
