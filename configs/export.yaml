defaults:
  - hydra: no_folder
  - _self_

ckpt_path: null
trust_checkpoint: false # true lets a checkpoint name any code to run
base_path: null # a copy of the model that an adapter or a preference run started from, if it has moved
output: null # a folder that is new or empty
merge: true # false writes only the adapter, as a folder that peft loads
dtype: null # float32, bfloat16 or float16; by default, the one that a hub model came in
with_search: false # true writes the run's search settings in place of those that a hub model came with

hydra:
  job:
    name: export
