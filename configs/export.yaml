defaults:
  - hydra: no_folder
  - _self_

ckpt_path: null
trust_checkpoint: false # true lets a checkpoint name any code to run
output: null # a folder that is new or empty

hydra:
  job:
    name: export
