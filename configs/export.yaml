defaults:
  - hydra: no_folder
  - _self_

ckpt_path: null
trust_checkpoint: false # true lets a checkpoint name any code to run
output: null # a folder that is new or empty
with_search: false # true writes the run's search settings in place of those that a hub model came with

hydra:
  job:
    name: export
