defaults:
  - hydra: no_folder
  - _self_

ckpt_path: null
output: null # a folder that is new or empty

hydra:
  job:
    name: export
